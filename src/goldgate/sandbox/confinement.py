"""The bubblewrap command line: what a confined program sees of the host, which is little."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from goldgate.errors import InputError
from goldgate.system.processes import scratch_folder

MOUNT = "/project"
"""A confined command sees the trial's copy here."""
SKILLS_MOUNT = "/skills"
"""Where it sees the skills' files, in the arm that has the skills."""
HOME = "/tmp"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_FOR_PROGRAMS = ("/etc/alternatives", "/etc/ld.so.cache")
_FOR_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
    "/etc/ca-certificates",
)
# Without `--cap-drop`, root keeps its capabilities inside.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


@dataclass(frozen=True)
class Confinement:
    program: str
    shown: Sequence[Path] = ()
    """More to show, read-only, such as a language's own folder."""
    hidden: Sequence[Path] = ()
    """Folders to cover where they lie inside something that is shown, as /usr/src/app does."""
    network: bool = False
    writable: Sequence[Path] = ()
    """The command may write these files of the host."""

    def __post_init__(self) -> None:
        if clash := next((path for path in self.shown if path.is_relative_to(MOUNT)), None):
            cause = f"the sandbox cannot show {clash}, since it has the task's files at {MOUNT}"
            raise InputError(cause, f"move it out of {MOUNT}")

    def command(
        self, folder: Path, arguments: Sequence[str], skills: Path | None = None
    ) -> list[str]:
        """Return the command that runs `arguments` with `folder` as the project."""
        line = [self.program, *_ISOLATION, "--hostname", "sandbox"]
        if self.network:
            line.append("--share-net")
        line += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", HOME]
        # As root, the kernel's settings need no capability to be written.
        for path in ("/proc/sys", "/proc/sysrq-trigger"):
            line += ["--ro-bind-try", path, path]
        for path in _SYSTEM:
            if Path(path).is_symlink():
                line += ["--symlink", str(Path(path).readlink()), path]
        for _, mount in sorted(self._mounts(), key=lambda each: len(each[0].parts)):
            line += mount
        for file in self.writable:
            line += ["--bind", str(file), str(file)]
        if skills:
            line += ["--ro-bind", str(skills), SKILLS_MOUNT]
        return [*line, "--bind", str(folder), MOUNT, "--chdir", MOUNT, "--", *arguments]

    def _mounts(self) -> Iterable[tuple[Path, list[str]]]:
        system = [Path(each) for each in _SYSTEM if not Path(each).is_symlink()]
        settings = [Path(each) for each in _FOR_PROGRAMS]
        if self.network:
            settings += [Path(each) for each in _FOR_NETWORK]
        shown = dict.fromkeys([*system, *settings, *self.shown])
        for path in shown:
            yield path, ["--ro-bind-try", str(path), str(path)]
        private = (*self.hidden, Path.home(), Path(tempfile.gettempdir()))
        for secret in dict.fromkeys(each.resolve() for each in private if each.is_dir()):
            for path in shown:
                if secret.is_relative_to(path.resolve()):
                    cover = path / secret.relative_to(path.resolve())
                    yield cover, ["--tmpfs", str(cover)]


def find_bubblewrap() -> tuple[str | None, str]:
    """Return the path of bubblewrap, or None and why it cannot be used."""
    if not (program := shutil.which("bwrap")):
        return None, "bubblewrap is not installed"
    with scratch_folder() as folder:
        command = Confinement(program).command(folder, ["/bin/sh", "-c", "true"])
        probe = subprocess.run(command, env={}, capture_output=True, text=True, errors="replace")
    if probe.returncode:
        return None, f"bubblewrap does not work here ({probe.stderr.strip()})"
    return program, ""


def existing_paths(paths: Iterable[Path]) -> list[Path]:
    """Resolve the paths that `sandbox_paths` names. Raises InputError for one that is absent."""
    resolved = [path.expanduser().resolve() for path in paths]
    for path in resolved:
        if not path.exists():
            raise InputError(f"`sandbox_paths` names {path}, which does not exist", "remove it")
    return resolved


def needed_to_run(program: Path, project: Path) -> list[Path]:
    """List what a sandbox must show for a program to run: it, or its whole environment."""
    needed = []
    for file in (program, program.resolve()):
        prefix = file.parent.parent
        shared = prefix.resolve() in (
            Path(os.sep),
            Path.home(),
            Path.home() / ".local",
            project.resolve(),
        )
        installed = file.parent.name == "bin" and (prefix / "lib").is_dir() and not shared
        if not any(map(file.is_relative_to, _SYSTEM)):
            needed.append(prefix if installed else file)
    return needed
