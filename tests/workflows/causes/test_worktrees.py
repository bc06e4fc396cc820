import subprocess

from goldgate.workflows.causes.worktrees import Checkout, Source, Version
from support.history import untouched
from support.project import Project


def test_a_checkout_is_the_tree_that_the_user_would_get(project, tmp_path_factory):
    library = Project(tmp_path_factory.mktemp("library"))
    library.write("prompt.md", "old\n")
    library.commit()
    project.write(".gitattributes", "*.txt eol=crlf\n")
    project.write(".gitignore", "node_modules\n")
    project.write("rules.txt", b"a\r\nb\r\n")
    project.write("packages/own/index.js", "old\n")
    project.commit()
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.folder), "lib"
    )
    old = project.commit()

    project.write("lib/prompt.md", "new\n")
    Project(project / "lib").commit()
    project.write("rules.txt", b"a\r\nc\r\n")
    project.write("packages/own/index.js", "new\n")
    project.write("node_modules/other/index.js", "")
    (project / "node_modules/own").symlink_to("../packages/own")
    project.write("env/pyvenv.cfg", "")
    project.write("env/.gitignore", "*\n")
    project.write("env/bin/tool", "")
    project.write(".git/hooks/post-index-change", '#!/bin/sh\ntouch "$0.ran"\n').chmod(0o755)

    with untouched(project):
        source = Source(project.folder)
        then, now = (
            Checkout(source, version, tmp_path_factory.mktemp("checkout")).root
            for version in (Version(old), source.today)
        )
    assert [edit.new for edit in source.today.patches[0] if edit.path == "rules.txt"] == [
        (b"c\r\n",)
    ]
    names = ["rules.txt", "lib/prompt.md", "node_modules/own/index.js"]
    assert [(then / name).read_bytes() for name in names] == [b"a\r\nb\r\n", b"old\n", b"old\n"]
    assert [(now / name).read_bytes() for name in names] == [b"a\r\nc\r\n", b"new\n", b"new\n"]
    assert [path.name for path in source.ignored] == ["env", "node_modules"]
    assert (then / "env").is_symlink() and (then / "node_modules/other").is_symlink()
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=then, text=True) == f"{old}\n"
