"""Which edits of a test's body count as weakening it."""

import pytest

from neta.repo.weakened import assertions_lost

FRAMES = {
    "py": ("tests/test_a.py", "def test_a(self):\n    {}\n"),
    "js": ("a.test.js", "it('a', async (t) => {{\n{}\n}})\n"),
    "ts": ("a.spec.ts", "test('a', () => {{\nconst n: number = <number>one;\n{}\n}})\n"),
    "go": ("a_test.go", "package a\nfunc TestA(t *testing.T) {{\n{}\n}}\n"),
    "rs": ("src/lib.rs", "#[cfg(test)]\nmod tests {{\n#[test]\nfn a() {{\n{}\n}}\n}}\n"),
    "sh": ("tests/test_a.sh", "{}\n"),
}
GO_IF = 'if got := F(1); got != 2 { t.Errorf("bad") }'
GO_TABLE = 'cases := []struct{ name string; in, want int }{ {name: "a", in: 1, want: 2}, {name: "b", in: 3, want: 4} }'

# The text, then what is replaced in it, and by what.
WEAKER = [
    ("py", "assert f(1) == 2", "2", "3"),
    ("py", "assert f(1) == 2", "==", ">="),
    ("py", "assert f(1) == 2", " == 2", ""),
    ("py", "assert f(1) == 2", "f(1)", "2"),
    ("py", "assert f(1) == 2", "f(1) == 2", "True"),
    ("py", "assert f(1) > 5", "> 5", "== 2"),
    ("py", "assert f(1) == -2", "-", ""),
    ("py", "assert f(1) == 2", "assert", "return\n    assert"),
    ("py", "assert f(1) == 2", "assert", "if False: assert"),
    ("py", "assert f(1) == 2", "assert f(1) == 2", "try: assert f(1) == 2\n    except Exception: pass"),
    ("py", "assert f(x)", "f(x)", "f(x) or True"),
    ("py", "assert valid(x)", "valid(x)", "x"),
    ("py", "assert f(x) == g(x)", "g(x)", "f(x)"),
    ("py", "assert f(x) and g(x)", " and g(x)", ""),
    ("py", "assert f(x)\n    assert g(x)", "assert g", "# assert g"),
    ("py", "assert f(x)\n    assert g(x)", "    assert g(x)", "def test_b(): assert h(x)"),
    ("py", "assert f() == Color.RED", "RED", "BLUE"),
    ("py", "assert f() == pytest.approx(2)", "(2)", "(2, abs=9)"),
    ("py", "expected = [1, 2]\n    assert f() == expected", "1, 2", "1"),
    ("py", "self.assertEqual(f(), 2)", "assertEqual(f(), 2)", "assertIsNotNone(f())"),
    ("py", "self.assertTrue(f())", "True", "False"),
    ("py", "self.assertAlmostEqual(f(), 2)", "2)", "2, places=0)"),
    ("py", "with pytest.raises(ValueError): f()", "ValueError", "Exception"),
    ("py", "with pytest.raises(ValueError, match='bad'): f()", ", match='bad'", ""),
    ("py", "mock.assert_called_once_with(1)", "_once_with(1)", "()"),
    ("py", "@pytest.mark.parametrize('a,b', [(1, 2), (3, 4)])\n    def test_b(a, b): assert f(a) == b", ", (3, 4)", ""),
    ("js", "expect(f(1)).toBe(2)", "2", "3"),
    ("js", "expect(f(1)).toBe(2)", "toBe(2)", "toBeDefined()"),
    ("js", "expect(f(1)).toBe(2)", ".toBe", ".not.toBe"),
    ("js", "expect(f(1)).toBe(2)", ".toBe(2)", ""),
    ("js", "expect(f()).toEqual({a: 1, b: 2})", "toEqual", "toMatchObject"),
    ("js", "await expect(f()).rejects.toThrow('bad')", "'bad'", ""),
    ("js", "expect(f()).to.be.true", "true", "false"),
    ("js", "assert.strictEqual(f(), 2)", "strictEqual", "equal"),
    ("js", "t.deepEqual(f(), [1, 2], 'works')", "1, 2", "1"),
    ("js", "test.each([[1, 2], [3, 4]])('n', (a, b) => expect(f(a)).toBe(b))", "4", "5"),
    ("ts", "expect(f<string>(n)).toEqual({a: 1})", "1", "expect.anything()"),
    ("go", GO_IF, "2", "3"),
    ("go", GO_IF, "!=", "<"),
    ("go", GO_IF, "Errorf", "Logf"),
    ("go", GO_TABLE, "want: 4", "want: 5"),
    ("go", 'want := []int{1}\nif !reflect.DeepEqual(F(), want) { t.Fatal("x") }', "{1}", "{2}"),
    ("go", "require.Equal(t, 2, F(1))", "Equal(t, 2,", "NotNil(t,"),
    ("go", "assert.NoError(t, err)", "NoError", "Error"),
    ("rs", "assert_eq!(f(1), vec![2, 3]);", "3", "4"),
    ("rs", "assert_eq!(f(1), Some(2));", "_eq!(f(1), Some(2))", "!(f(1).is_some())"),
    ("rs", "assert!(f().is_ok());", "is_ok", "is_err"),
    ("rs", "assert!(f(1) > 2);", "assert!", "// assert!"),
    ("sh", "echo got; grep -qx 42 answer", "echo got; grep -qx 42 answer", "true"),
    ("sh", "grep -qx 42 answer", "42", "41"),
    ("sh", "grep -qx 42 answer", "-qx", "-q"),
    ("sh", "grep -qx 42 answer", "answer", "answer || true"),
    ("sh", "grep -qx 42 answer", "answer", "answer\nexit 0"),
    ("sh", "grep -qx 42 answer", "grep", "exit 0\ngrep"),
    ("sh", "./app --check", "./app --check", "true"),
    ("sh", '[ "$(./app)" -eq 4 ] || exit 1', "-eq", "-ge"),
    ("sh", "set -e\n./app one\n./app two", "set -e", ""),
    ("sh", "if ! ./app | grep ok; then echo bad; exit 1; fi", " exit 1;", ""),
]
AS_STRONG = [
    ("py", "assert f('a') == [1, 2]", "f('a') == [1, 2]", '(f("a")  # why\n == [1,\n2,]), "message"'),
    ("py", "assert f(1) == 2", "assert", "assert g(3) == 4\n    assert"),
    ("py", "assert f(1) == 2", "f(1)", "renamed(1, strict=True)"),
    ("py", "assert f(1) == 2", "assert f(1) == 2", "got = f(1)\n    want = 2\n    assert want == got"),
    ("py", "assert f(1) == 2", "assert f(1) == 2", "self.assertEqual(f(1), 2, 'why')"),
    ("py", "assert f(1) == 2", "assert f(1) == 2", "for a, b in [(1, 2), (3, 4)]: assert f(a) == b"),
    ("py", "assert f(1) is not None", "is not None", "== 2"),
    ("py", "user = User('a')\n    assert user.age() == 2", "'a'", "'b', 3"),
    (
        "py",
        "self.assertRaises(KeyError, f, 1)",
        "self.assertRaises(KeyError, f, 1)",
        "with pytest.raises(KeyError): f(1)",
    ),
    ("py", "assert f(1) > 0", "> 0", "== 2"),
    ("py", "assert True", "True", "f() == 1"),
    ("js", "expect(f('a')).toEqual({a: 1})", "f('a')).toEqual({a: 1})", 'f("a"))\n.toStrictEqual({"a": 1,});'),
    ("js", "expect(f()).toBeTruthy()", "toBeTruthy()", "toBe(3)"),
    ("js", "t.equal(f(), 2, 'works')", "works", "is right"),
    ("ts", "expect(f(n)).toBe(2)", "f(n)", "f<number>(n as Id)"),
    ("go", GO_IF, '"bad"', '"got %d", got'),
    ("go", "assert.Equal(t, 0755, Mode())", "0755", "0o755"),
    ("go", GO_IF, GO_IF, "assert.Equal(t, 2, F(1))"),
    ("go", GO_TABLE, '{name: "b"', '{name: "c", in: 5, want: 6}, {name: "better"'),
    ("rs", "assert!(f(1) == 2);", "!(f(1) == 2)", '_eq!(f(1), 2, "why")'),
    ("rs", "}}\nfn code(n: u8) { assert!(n > 1);\n{", "n > 1", "n > 0"),
    ("sh", "grep -q 42 answer", "grep -q 42 answer", '# why\necho checking\ngrep -qx "42" answer\ntest -s log'),
    (
        "sh",
        "set -e\nmkdir a\ntest $(cat n) = 4",
        "mkdir a\ntest $(cat n) = 4",
        'mkdir -p b\n[ "$(cat n)" = 4 ]\necho ok',
    ),
]


def is_weaker(language, body, old, new):
    path, frame = FRAMES[language]
    assert old in body
    return bool(assertions_lost({path: (frame.format(body), frame.format(body.replace(old, new)))}))


@pytest.mark.parametrize("case", WEAKER, ids=lambda case: " ".join(case))
def test_an_assertion_that_is_deleted_loosened_or_given_another_value_is_noticed(case):
    assert is_weaker(*case)


@pytest.mark.parametrize("case", AS_STRONG, ids=lambda case: " ".join(case))
def test_adding_tightening_and_rewording_are_not(case):
    assert not is_weaker(*case)


@pytest.mark.parametrize("language", FRAMES)
def test_broken_and_deeply_nested_code_is_read_without_a_fault(language):
    path, frame = FRAMES[language]
    for junk in ("assert(" + "[(" * 3000, "assert(" + "!" * 3000 + "a)", "a && " * 3000 + "b", "expect().\0 if {"):
        assert not assertions_lost({path: (frame.format(junk), frame.format(junk) + "\n")})


def test_the_report_names_such_files_but_not_one_whose_assertions_moved(repo):
    moving = "def test_m():\n    assert f(1) == 2\n"
    files = {
        "tests/test_x.sh": "grep -q 1 a\n",
        "tests/smoke": "#!/bin/sh\ncmp a b\n",
        "tests/test_v.py": "assert v == 1",
    }
    repo.commit({**files, "tests/test_m.py": moving, "tests/test_crlf.py": "assert s == '''a\nb'''\n"})
    change = {"tests/test_x.sh": "true\n", "tests/smoke": "true\n", "tests/test_v.py": "assert v == 2"}
    change |= {"tests/test_m.py": None, "tests/test_n.py": moving, "tests/test_crlf.py": "assert s == '''a\r\nb'''\r\n"}
    assert repo.handoff(change).weakened == sorted(files)
