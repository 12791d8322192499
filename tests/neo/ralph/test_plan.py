import json

import pytest

from neta.base.errors import Refused
from neta.neo.ralph.plan import read_plan

CLEAN = '{\n"objective": "A café",\n"features": ["Menu", {"description": "Till", "id": 2}]\n}'


def plan_of(folder, content):
    (folder / "prd.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_plan("prd.json", folder)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", " // why\r\n").replace("}]", "},],").encode(),
        CLEAN.replace("features", "Features").replace("description", "Description").replace("Menu", " Menu ").encode(),
    ],
)
def test_a_prd_as_people_save_it_gives_the_same_tasks(tmp_path, saved):
    tasks = plan_of(tmp_path, saved).tasks
    assert tasks == plan_of(tmp_path, CLEAN.encode()).tasks and [task.title for task in tasks] == ["Menu", "Till"]
    assert "A café" in tasks[1].text and '"id": 2' in tasks[1].text and "Menu" not in tasks[1].text


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({}, "no objective and no features"),
        ({"objective": "x", "feature": ["y"]}, "Did you mean 'features'"),
        ({"objective": "x", "epics": [{"description": "y"}]}, "'epics'.*features"),
        ({"userStories": [{"title": "y", "passes": "no"}]}, "true or false"),
        ({"userStories": "y"}, "userStories must be a list"),
        ({"objective": ["x"]}, "objective must be a string"),
        ({"features": "x"}, "features must be a list"),
        ({"features": ["x", {"title": "y"}]}, "feature 2 has no description"),
        ({"features": ["x"] * 1001}, "limit is 1,000"),
        (["x"], "one JSON object"),
        (b'{"features":\n["x" "y"]}', "line 2"),
    ],
)
def test_a_faulty_prd_is_refused_with_its_cause(tmp_path, document, cause):
    with pytest.raises(Refused, match=cause):
        plan_of(tmp_path, document)


def test_a_feature_that_is_listed_twice_is_two_tasks(tmp_path):
    assert len({task.key for task in plan_of(tmp_path, {"features": ["Tidy", "Build", "Tidy"]}).tasks}) == 3


def test_a_feature_is_still_the_same_one_after_an_editor_has_respaced_or_recomposed_it(tmp_path):
    spellings = ("A caf\u00e9", "A cafe\u0301", "A\u00a0caf\u00e9\0", "A\n  caf\u00e9")
    assert len({plan_of(tmp_path, {"features": [one]}).tasks[0].key for one in spellings}) == 1


def test_a_missing_file_is_not_taken_for_a_goal_nor_a_goal_for_a_file(tmp_path):
    with pytest.raises(Refused, match="Cannot read"):
        read_plan("prd.json", tmp_path)
    assert read_plan("tidy " * 100 + "package.json", tmp_path).prd is None


@pytest.mark.parametrize("work", [{"objective": "Build"}, {"features": ["Build"]}])
def test_the_files_other_keys_reach_the_model_and_do_not_make_it_another_task(tmp_path, work):
    (task,) = plan_of(tmp_path, work | {"constraints": ["no new libraries"]}).tasks
    assert task.text.startswith("Build") and "no new libraries" in task.text
    assert task.key == plan_of(tmp_path, work).tasks[0].key
