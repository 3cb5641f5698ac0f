"""Everyday Python work. Each argument names a step, which prints its name once it has worked."""

import asyncio
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WHEEL = "greeting-1.0-py3-none-any.whl"
VENV_PYTHON = r".venv\Scripts\python.exe"


def private() -> None:
    """Leaves a private folder in the workspace, as pytest does, and a file from another."""
    made = Path(tempfile.mkdtemp(dir="."))
    (made / "file").write_text("cached")
    made.rename(".pytest_cache")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "built").write_text("built")
        shutil.move(Path(scratch, "built"), "built")


def denied() -> None:
    for folder in [".git", ".."]:
        try:
            os.mkdir(Path(folder, "private"), 0o700)
        except PermissionError:
            continue
        raise AssertionError(folder)


def child() -> None:
    echo = [sys.executable, "-c", "print(input())"]
    assert subprocess.check_output(echo, input="piped", text=True) == "piped\n"


async def talk() -> None:
    async def greet(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"hello")
        writer.close()

    server = await asyncio.start_server(greet, "127.0.0.1", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
    assert await reader.read() == b"hello"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", "print(7)", stdout=subprocess.PIPE
    )
    assert (await process.communicate())[0].strip() == b"7"


def loop() -> None:
    asyncio.run(talk())


def install() -> None:
    info = "greeting-1.0.dist-info"
    with zipfile.ZipFile(WHEEL, "w") as wheel:
        wheel.writestr("greeting.py", "WORD = 'hello'\n")
        wheel.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    # Wine starts a shell for the first window on a desktop, and that would hold pip's pipe open.
    ctypes.CDLL("user32").GetDesktopWindow()
    subprocess.check_call([sys.executable, "-m", "venv", ".venv"])
    pip = [VENV_PYTHON, "-m", "pip", "install", "--quiet", "--no-index"]
    subprocess.check_call([*pip, WHEEL])
    subprocess.check_call([*pip, "--target", "vendor", WHEEL])


for step in sys.argv[1:]:
    globals()[step]()
    print(step)
