"""Which session a thread or task gets. Each case runs in a process with no other session."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import asyncio, sys, threading
from concurrent.futures import ThreadPoolExecutor
import mpctensor as mt

def connect(name):
    return mt.connect(f"{sys.argv[1]}/{name}.toml")

def whose():
    try:
        return getattr(mt.RttTensor(1).node.session, "name", "plaintext")
    except RuntimeError as error:
        assert "session.use()" in str(error) or "no parties" in str(error), error
        return "refused"

def in_thread(work=whose):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
"""
CASES = {
    "tasks keep their own": """
        async def serve(name):
            with connect(name):
                await asyncio.sleep(0.05)
                mt.store("by-task", [len(name)])
                return await asyncio.to_thread(whose)
        async def main():
            return await asyncio.gather(serve("alice"), serve("bob"))
        assert asyncio.run(main()) == ["alice", "bob"]
        for name in ("alice", "bob"):
            with connect(name):
                assert mt.load("by-task").reveal() == len(name)
    """,
    "a task that opened none": """
        async def other(opened, done):
            with connect("alice"):
                opened.set()
                await done.wait()
        async def main():
            opened, done = asyncio.Event(), asyncio.Event()
            task = asyncio.create_task(other(opened, done))
            await opened.wait()
            assert whose() == in_thread() == "refused"
            done.set()
            await task
        asyncio.run(main())
    """,
    "a task that outlives its block": """
        async def late():
            await asyncio.sleep(0.01)
            return whose()
        async def main():
            with connect("bob"):
                with connect("alice"):
                    task = asyncio.create_task(late())
                assert (await task, whose()) == ("refused", "bob")
        asyncio.run(main())
    """,
    "another thread's plaintext": """
        def beside_plaintext():
            with mt.plaintext():
                return in_thread()
        assert in_thread(beside_plaintext) == "refused"
        with connect("alice"):
            assert in_thread(beside_plaintext) == "refused"
            assert in_thread() == "alice"
        in_thread(mt.plaintext)
        assert in_thread() == whose() == "refused"
    """,
    "workers of a script": """
        pool = ThreadPoolExecutor(1)
        assert pool.submit(whose).result() == "refused"
        for _ in range(2):
            with connect("alice") as alice:
                assert pool.submit(whose).result() == "alice"
                with connect("bob"):
                    assert (in_thread(), pool.submit(whose).result()) == ("bob", "refused")
                assert pool.submit(whose).result() == "alice"
        with connect("bob") as bob:
            assert pool.submit(whose).result() == "refused"
            def chosen():
                with bob.use():
                    return whose()
            assert pool.submit(chosen).result() == "bob" and not bob.closed
        with mt.plaintext():
            assert in_thread() == "plaintext"
    """,
    "without with": """
        async def cell(work):
            return work()
        for opener in (lambda work: work(), in_thread, lambda work: asyncio.run(cell(work))):
            session = opener(lambda: connect("alice"))
            assert whose() == in_thread() == asyncio.run(cell(whose)) == "alice"
            session.close()
        first, second = connect("alice"), connect("bob")
        assert whose() == in_thread() == "bob"
        second.close()
        assert whose() == "alice"
    """,
    "a task leaves a newer one open": """
        async def login():
            return connect("bob")
        async def main():
            with connect("alice") as alice:
                (bob,) = await asyncio.gather(login())
                assert whose() == "refused"
                with alice.use():
                    assert whose() == "alice"
                bob.close()
                assert whose() == "alice"
        asyncio.run(main())
    """,
    "a notebook's cells with await": """
        import ast
        def cell(code):
            if (awaited := eval(compile(code, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), globals())):
                asyncio.run(awaited)
        cell("await asyncio.sleep(0); alice = connect('alice')")
        cell("assert whose() == 'alice'; plain = mt.plaintext()")
        cell("await asyncio.sleep(0); bob = connect('bob')")
        cell("assert whose() == 'bob'")
        cell("await asyncio.sleep(0); assert whose() == 'bob'")
        cell("with alice.use(): assert whose() == 'alice'")
        cell("bob.close(); assert whose() == 'plaintext'")
    """,
    "a shared tensor is never stored in plaintext": """
        with connect("alice"):
            x = mt.RttTensor(1)
            with mt.plaintext():
                try:
                    mt.store("x", x)
                    sys.exit("stored")
                except ValueError as error:
                    assert "another connection" in str(error)
    """,
}


@pytest.mark.parametrize("name", CASES)
def test_case(cluster, name):
    script = PRELUDE + textwrap.dedent(CASES[name])
    done = subprocess.run([sys.executable, "-c", script, cluster.parties.folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
