"""Which edits change the check of a JavaScript or TypeScript test."""

import pytest

from goldgate.engine.runners.script_source import ScriptSources

FILES = {
    "agent.ts": 'export const answer = (text: string) => "Be brief." + text;',
    "tests/helpers.ts": """
        const RUDE = /rude/;
        export function isPolite(text: string): boolean { return !RUDE.test(text); }
        export const spare = "unused";
    """,
    "tests/agent.test.ts": """
        import { beforeEach, describe, expect, it, vi } from "vitest";
        import { answer } from "../agent";
        import { isPolite } from "./helpers.js";
        const { limit } = require("./limits");

        const WANTED = "brief", OTHER = 1;
        vi.mock("../tools");

        describe("replies", () => {
          let question;
          beforeEach(() => { question = "Hello"; });

          it("are short", { timeout: 5 }, async (context) => {
            // A comment.
            context.assert.equal("own", "own");
            const reply: string = await answer(question);
            expect(reply).toContain(WANTED);
            expect(isPolite(reply) && reply.length < limit).toBe(true);
          });
          it("have a sibling", () => { expect("sibling"); });
          it.each([["a", 1]])("route %s well", (row) => { expect(row).toBe("table"); });
          const NAMES = [["a", 2]] as const;
          for (const [name] of NAMES) {
            it(`greet ${name}`, () => { expect(name).toBe("loop"); });
          }
          const sums = { a: 3 };
          for (const key in sums) it(`add ${key}`, () => { expect(sums[key]).toBe("keys"); });
        });
        describe("others", () => { beforeEach(() => "elsewhere"); it("are short", () => {}); });
    """,
    "tests/limits.js": "exports.limit = 50;",
}
CHANGES_THE_CHECK = {
    "assertion": ("expect(reply).toContain(WANTED);", ""),
    "assertion_of_the_context": ('"own", "own"', "1, 1"),
    "constant": ('"brief"', '""'),
    "hook": ('"Hello"', '""'),
    "mock": ("../tools", "../agent"),
    "helper": ("/rude/", "/never/"),
    "required_helper": ("= 50", "= 5000"),
    "stand_in_for_the_agent": ('from "../agent"', 'from "../stand-in"'),
    "options": ("timeout: 5", "retry: 5"),
}
KEEPS_THE_CHECK = {
    "agent": ("Be brief.", "Be long."),
    "comment": ("A comment.", "Another."),
    "quotes_and_semicolon": ('question = "Hello";', "question = 'Hello'"),
    "brackets": ("async (context)", "async context"),
    "type": ("reply: string", "reply"),
    "sibling": ('"sibling"', "0"),
    "hook_of_others": ('"elsewhere"', "0"),
    "unused_constant": ("OTHER = 1", "OTHER = 2"),
    "unused_helper": ('"unused"', "0"),
    "new_import": ("{ answer }", "{ answer, plan }"),
    "new_test": ("let question;", 'let question; const reply = 1; it("new", () => reply);'),
    "new_extended_test": ("let question;", 'let question; myTest("new", () => {});'),
    "new_made_test": ("let question;", "let question; const make = () => it('x', f); make();"),
    "new_group": ("let question;", 'let question; describe.skip("new", () => {}); it.todo("x");'),
}


def hashes_after(project, names, old="", new=""):
    assert any(old in text for text in FILES.values())
    for file, text in FILES.items():
        project.write(file, text.replace(old, new))
    sources = ScriptSources(project.folder, [project / "tests/agent.test.ts"])
    return sources.hashes_of([(name, "tests/agent.test.ts") for name in names])


def hash_after(project, name, *edit):
    return hashes_after(project, [name], *edit)[0]


@pytest.mark.parametrize("edit", CHANGES_THE_CHECK | KEEPS_THE_CHECK)
def test_only_an_edit_to_what_the_test_rests_on_changes_its_check(project, edit):
    before = hash_after(project, "replies > are short")
    after = hash_after(project, "replies > are short", *(CHANGES_THE_CHECK | KEEPS_THE_CHECK)[edit])
    assert before and after
    assert (before != after) == (edit in CHANGES_THE_CHECK)


@pytest.mark.parametrize(
    ("name", "assertion", "row"),
    [
        ("replies > route {} well", '"table"', '["a", 1]'),
        ("replies greet {}", '"loop"', '["a", 2]'),
    ],
)
def test_a_generated_test_has_its_body_and_its_own_row(project, name, assertion, row):
    a, b = name.format("a"), name.format("b")
    (before,) = hashes_after(project, [a])
    assert hashes_after(project, [a], assertion, "0") != [before]
    assert hashes_after(project, [a], row, '["a", 0]') != [before]
    assert hashes_after(project, [b, a], row, f'["b", 0], {row}')[1] == before


def test_a_test_that_reads_its_table_by_name_has_only_its_own_row(project):
    a, b = "replies > add a", "replies > add b"
    (before,) = hashes_after(project, [a])
    assert hashes_after(project, [a], "a: 3", "a: 0") != [before]
    assert hashes_after(project, [a, b], "a: 3", "a: 3, b: 4")[0] == before


TABLES = {
    "tagged": 'it.each`\n m | n\n ${"a"} | ${1}\n CELLS`("$m", f);',
    "spread": 'const A = [["a", 1]], B = [ROW]; it.each([...A, ...B])("%s", f);',
    "nested": 'describe.each([1])("", () => { it.each([["a", 1], ROW])("%s", f); });',
    "of_a_group": 'describe.each([["a", 1], ROW])("%s", () => { it.each([0])("%s", f); });',
    "same_title": 'it.each([["a", 1]])("%s", f); it.each([ROW])("%s", g);',
    "imported": 'import { rows } from "./rows"; it.each(rows)("%s", f);',
    "calls": "function check(m, n) { it(m, () => f(n)); } check('a', 1); CALL",
}


def table_hashes(project, source, names, value=1):
    added = {"ROW": '["b", 2]', "CELLS": '${"b"} | ${2}', "CALL": 'check("b", 2);'}
    files = {"tests/a.test.js": source, "tests/rows.js": 'export const rows = [["a", 1], ROW];'}
    for file, text in files.items():
        for mark, row in added.items():
            text = text.replace(mark, row if "b" in names else "")
        project.write(file, text.replace(", 1", f", {value}").replace("${1}", f"${{{value}}}"))
    sources = ScriptSources(project.folder, [project / "tests/a.test.js"])
    return sources.hashes_of([(name, "") for name in names])


@pytest.mark.parametrize("kind", TABLES)
def test_any_kind_of_table_gives_a_test_its_own_row(project, kind):
    (before,) = table_hashes(project, TABLES[kind], ["a"])
    assert table_hashes(project, TABLES[kind], ["a"], value=0) != [before]
    assert table_hashes(project, TABLES[kind], ["a", "b"])[0] == before


@pytest.mark.parametrize("table", ["rows.filter(isQuick)", "[...circle, ...rows, ...load()]"])
def test_the_whole_table_counts_where_its_rows_cannot_be_told_apart(project, table):
    source = f'const rows = [["a", 1]], circle = circle; it.each({table})("%s", f);'
    assert table_hashes(project, source, ["a", "c"]) != table_hashes(project, source, ["a", "c"], 0)


def test_a_test_that_is_not_found_has_no_hash(project):
    assert hash_after(project, "replies > are absent") is None


def test_a_nameless_hash_outlasts_a_rename_and_a_move_but_no_edit(tmp_path):
    def hashes(file, agent, title, wanted):
        path = tmp_path / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"""
            import {{ answer }} from "{agent}";
            it("{title}", () => {{ expect(answer()).toBe({wanted}); }});
            it.each(computed())("row %s", (row) => {{ expect(answer(row)); }});
        """)
        names = [(name, file) for name in (title, "row a", "row b")]
        return ScriptSources(tmp_path, [path]).hashes_of(names, nameless=True)

    first = hashes("tests/a.test.ts", "../agent", "is short", 1)
    assert len(set(first) - {None}) == 3
    assert hashes("tests/unit/b.test.ts", "../../agent", "is brief", 1) == first
    assert hashes("tests/a.test.ts", "../agent", "is brief", 2)[0] != first[0]
    assert hashes("tests/unit/b.test.ts", "../agent", "is short", 1)[0] != first[0]
