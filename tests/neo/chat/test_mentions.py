import PIL.Image
import pytest

from neta.neo.chat.completion import complete


@pytest.mark.parametrize(
    "prompt", ["see @a.py", "(@a.py), ok", "is @a.py's end right?", "@a.py:12 and @a.py.", '@"my b.py"', "@my\\ b.py"]
)
def test_a_mention_attaches_its_file_once_however_the_sentence_goes_on(talk, world, prompt):
    world.sh("echo tusks > a.py; echo tusks > 'my b.py'")
    talk(prompt)
    sent = talk.model.requests[0].turns[0][1]
    assert sent.startswith(prompt) and sent.count("tusks") == 1


def test_what_names_no_file_or_cannot_be_attached_stays_text(talk, world):
    world.sh("printf 'a\\0b' > data.bin; echo private > ../out; ln -s ../out link; mkfifo pipe")
    prompt = "@property me@README.md @data.bin @../out @link @pipe @" + "x" * 5000
    said = talk(prompt)
    assert talk.model.requests[0].turns == [("user", prompt)] and said.err.count("Only the name was sent") == 4


def test_a_folder_goes_as_its_names_and_an_image_as_an_image(talk, world):
    world.sh("mkdir -p src/inner; touch src/a.py")
    PIL.Image.new("RGB", (8, 4), "red").save(world.repo / "a.png")
    talk("@src and @a.png")
    assert "a.py\ninner/" in talk.model.requests[0].text and "data:image/png" in str(talk.model.requests[0].body)


def test_completion_finds_a_file_by_any_part_of_its_path_but_not_an_ignored_one(talk, world):
    world.sh("mkdir -p src/deep out; touch src/deep/Parser.py src/sparse.py src/pear_s.py out/parser.o")
    world.sh("echo out > .gitignore")
    chat = talk().chat
    offered = lambda text: [name for name, _ in complete(chat, text)[1]]  # noqa: E731
    assert offered("see @pars") == ["@src/deep/Parser.py", "@src/sparse.py", "@src/pear_s.py"]
    assert offered("@out/") == ["@out/parser.o"] and offered("@]^\\") == []
