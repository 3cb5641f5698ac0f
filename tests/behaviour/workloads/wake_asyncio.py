"""The event loop is woken through a socket pair, and reads a child through pipes."""

import asyncio


async def main() -> None:
    print(await asyncio.to_thread(sum, [1, 2]))
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)
    print(await child.communicate(b"piped"))


asyncio.run(main())
