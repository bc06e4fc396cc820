"""Text files in the encodings that people save, and writes that keep them so."""

import gzip
import subprocess
import sys
import tracemalloc

import pytest

from goldgate.errors import InputError
from goldgate.system.files.text import MAX_LINE, MIB, encode_like, read_lines, read_text, replacing

TEXT = "Où est le café?\nIt’s 5 € away.\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_reads_the_same_and_is_written_back_as_it_was_saved(project, encoding, ending):
    path = project.write("a.txt", TEXT.replace("\n", ending).encode(encoding))
    assert read_text(path) == "".join(read_lines(path)) == TEXT
    longer = TEXT + "Voilà.\n"
    assert encode_like(path, longer) == longer.replace("\n", ending).encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-32-be"])
def test_a_file_keeps_its_byte_order(project, encoding):
    path = project.write("a.txt", f"\ufeff{TEXT}".encode(encoding))
    assert read_text(path) == TEXT
    assert encode_like(path, TEXT + "中") == f"\ufeff{TEXT}中".encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Привет, как вернуть заказ?\n"),
        ("cp932", "注文を返品するにはどうすればよいですか。昨日、商品が届きました。\n"),
        ("cp949", "주문을 어떻게 반품하나요?\n"),
        ("gb18030", "我怎样才能退货？请告诉我\n"),
        ("big5", "我怎樣才能退貨？請告訴我\n"),
        ("cp1252", "input,expected\nIs it £5 until mañana?,naïve\n"),
    ],
)
def test_a_code_page_is_read_and_kept(project, encoding, text):
    path = project.write("a.txt", text.encode(encoding))
    assert read_text(path) == text
    assert encode_like(path, text * 2) == (text * 2).encode(encoding)


def test_a_guess_is_told_for_any_file(project):
    project.suite([{"input": "a", "expected": "a"}])
    suite = project / "goldgate.yaml"
    suite.write_bytes("# café\n".encode("cp1252") + suite.read_bytes())
    result = project.run("run")
    assert result.code == 0
    assert result.err.count("warning: goldgate.yaml is not UTF-8, and is read as cp1252") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_large_file_is_streamed_wherever_its_first_accent_is(project, encoding):
    read_text(project.write("small.txt", TEXT.encode("cp1252")))  # This loads chardet's models.
    line = "What is the policy on refunds? " * 30 + "\n"
    path = project.write("a.txt", (line * 20_000 + TEXT).encode(encoding))
    tracemalloc.start()
    try:
        accented = [each for each in read_lines(path) if each != line]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "".join(accented) == TEXT
    assert peak < 10 * MIB < path.stat().st_size


def test_a_character_that_straddles_two_blocks_is_still_utf8(project):
    text = "a" * (MIB - 1) + "€"
    assert read_text(project.write("a.txt", text.encode())) == text


def test_reading_utf8_does_not_load_chardet(project):
    path = project.write("a.txt", TEXT.encode())
    script = (
        "import sys, pathlib; from goldgate.system.files.text import read_text;"
        "read_text(pathlib.Path(sys.argv[1])); sys.exit('chardet' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0


def test_each_line_keeps_its_own_ending_where_a_file_mixes_them(project):
    excel = b'input\r\n"two\nlines"\r\n'
    path = project.write("a.csv", excel)
    assert encode_like(path, read_text(path) + "more\n") == excel + b"more\r\n"


@pytest.mark.parametrize("added", ["中", "Ã©", "ééééé", "àèìòù " * 30])
def test_text_added_to_a_windows_1252_file_reads_back(project, added):
    path = project.write("a.txt", TEXT.encode("cp1252"))
    path.write_bytes(encode_like(path, TEXT + added))
    assert read_text(path) == TEXT + added


def test_text_that_windows_1252_lacks_turns_the_file_into_utf8(project):
    path = project.write("a.txt", TEXT.encode("cp1252"))
    assert encode_like(path, TEXT + "中") == (TEXT + "中").encode("utf-8-sig")


@pytest.mark.parametrize("text", ["{\\rtf1 hello}", "a\0b\0c\0d\0"])
def test_new_text_that_looks_like_another_kind_of_file_reads_back(project, text):
    path = project.write("a.md", encode_like(project / "a.md", text))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("content", "cause", "line"),
    [
        (b"\xef\xbb\xbfa\nb\n\xff\n", "not UTF-8, as the start", 3),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer", None),
        (gzip.compress(b"{}", mtime=0), "compressed", None),
        (bytes(300), "not a text file", None),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(project, content, cause, line):
    with pytest.raises(InputError, match=cause) as caught:
        read_text(project.write("a.txt", content))
    assert caught.value.line == line


def test_only_cr_and_lf_end_a_line(project):
    path = project.write("a.txt", "a\u2028b\x85c\x0cd\ne".encode())
    assert list(read_lines(path)) == ["a\u2028b\x85c\x0cd\n", "e"]


def test_a_line_over_the_limit_is_refused_with_its_number(project):
    path = project.write("a.txt", b"a" * MAX_LINE + b"\n" + b"b" * (MAX_LINE + 2))
    with pytest.raises(InputError, match="over 16 MiB") as caught:
        list(read_lines(path))
    assert caught.value.line == 2


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(project):
    path = project.write("a.txt", "old")
    with pytest.raises(ZeroDivisionError), replacing(path) as file:
        file.write(b"new" * (1 // 0))
    assert [each.read_text() for each in project.folder.iterdir()] == ["old"]


def test_a_write_keeps_a_link_and_the_permissions(project):
    target = project.write("a.txt", "old")
    target.chmod(0o640)
    (project / "link").symlink_to(target)
    with replacing(project / "link") as file:
        file.write(b"new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
