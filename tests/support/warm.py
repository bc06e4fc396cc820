"""Run goldgate's commands in forks of a warm process, which has done the importing already.

Most of a small command's time is Python's start. A fork is still a process of its own, with real
pipes, signals and an exit code, and it enters goldgate by the same `main`.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module

LIBRARIES = ["aiohttp", "genai_prices", "jinja2", "jsonschema", "openpyxl", "scipy.stats"]
LEFT_COLD = ("__main__", "cluster", "figures", "pytest_plugin", "starters.")
# Python reads these variables once, as it starts.
START_UP_PREFIXES = ("PYTHON", "LANG", "LC_", "SSL_")
MESSAGE_BYTES = 1 << 20

busy = threading.Lock()


def start_up_settings(env):
    return {name: value for name, value in env.items() if name.startswith(START_UP_PREFIXES)}


WARM_SETTINGS = start_up_settings(os.environ)
WARM_ENV = dict(os.environ)


def run(arguments, cwd, env, stdin, timeout):
    """Run `goldgate ARGUMENTS` in a fork. Return None where it needs a Python of its own."""
    if sys.platform != "linux" or start_up_settings(env) != WARM_SETTINGS:
        return None
    if not busy.acquire(blocking=False):
        return None
    try:
        return run_in_fork(arguments, cwd, env, stdin, timeout)
    finally:
        busy.release()


@cache
def warm_process():
    """Start the warm process, and return the socket that leads to it."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            env=WARM_ENV,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


def run_in_fork(arguments, cwd, env, stdin, timeout):
    line = warm_process()
    their_in, our_in = os.pipe()
    our_out, their_out = os.pipe()
    our_err, their_err = os.pipe()
    request = json.dumps({"arguments": arguments, "cwd": str(cwd), "env": env}, default=str)
    socket.send_fds(line, [request.encode()], [their_in, their_out, their_err])
    for descriptor in (their_in, their_out, their_err):
        os.close(descriptor)
    pid = int(line.recv(32))
    with ThreadPoolExecutor(4) as threads:
        threads.submit(write_all, our_in, stdin)
        out = threads.submit(read_all, our_out)
        err = threads.submit(read_all, our_err)
        code = threads.submit(line.recv, 32)
        try:
            code.result(timeout)
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(arguments, int(code.result()), out.result(), err.result())


def write_all(descriptor, text):
    with suppress(BrokenPipeError), os.fdopen(descriptor, "w", encoding="utf-8") as pipe:
        pipe.write(text)


def read_all(descriptor):
    with os.fdopen(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def serve(line):
    """Fork for each request, and answer with the fork's id and then with its exit code."""
    import goldgate

    for name in LIBRARIES:
        import_module(name)
    for module in pkgutil.walk_packages(goldgate.__path__, "goldgate."):
        if not any(part in module.name for part in LEFT_COLD):
            with suppress(ModuleNotFoundError):  # It needs an extra that is not installed.
                import_module(module.name)
    gc.freeze()
    while True:
        request, descriptors, _, _ = socket.recv_fds(line, MESSAGE_BYTES, 3)
        if not request:
            os._exit(0)
        pid = os.fork()
        if pid == 0:
            line.close()
            become_command(descriptors, **json.loads(request))
        for descriptor in descriptors:
            os.close(descriptor)
        line.send(str(pid).encode())
        _, status = os.waitpid(pid, 0)
        line.send(str(os.waitstatus_to_exitcode(status)).encode())


def become_command(descriptors, arguments, cwd, env):
    """Turn this fork into what `python -m goldgate ARGUMENTS` would be, and never return."""
    from goldgate.cli.main import main

    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None
    sys.argv = ["goldgate", *arguments]
    sys.path.insert(0, cwd)
    code = 1
    try:
        main()
    except SystemExit as stop:
        code = stop.code
    finally:
        # These are Python's own last steps, without the slow freeing of every module.
        threading._shutdown()
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
