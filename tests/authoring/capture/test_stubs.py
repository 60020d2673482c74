"""`capture --stub` takes a database out of every later run."""

import socketserver
import threading

import pytest
from labels import commit, edit

PLUGIN = """
    import dataclasses, datetime, decimal, os, socket
    from semantic_kernel.functions import KernelArguments, kernel_function

    @dataclasses.dataclass
    class Order:
        number: str
        total: decimal.Decimal
        day: datetime.date

    def query(text):
        with socket.create_connection(("127.0.0.1", int(os.environ["DB_PORT"]))) as database:
            database.sendall(text.encode() + b"\\n")
            return database.recv(99).decode()

    class Db:
        @kernel_function
        def find(self, number: str, arguments: KernelArguments) -> Order:
            arguments["asked"] = total = query(number)
            if number == "0":
                raise KeyError("no such order")
            print("found", number)
            with open("last.txt", "w") as file:
                file.write(number)
            return Order(number, decimal.Decimal(total), datetime.date(2024, 5, 1))
"""
PROGRAM = """
    import asyncio
    from semantic_kernel import Kernel
    from semantic_kernel.functions import KernelArguments
    from db import Db

    kernel = Kernel()
    find = kernel.add_plugin(Db(), "Db")["find"]
    for number in "7", "8", "7":
        arguments = KernelArguments(number=number)
        order = asyncio.run(kernel.invoke(find, arguments)).value
        print(order.total * 2, order.day.year, arguments["asked"], open("last.txt").read())
    try:
        asyncio.run(kernel.invoke(find, number="0"))
    except Exception:
        print("none")
"""
EARLY_PROGRAM = """
    import asyncio, os, socket
    import semantic_kernel as sk
    from semantic_kernel.skill_definition import sk_function

    class Db:
        @sk_function(name="find")
        def find(self, context: sk.SKContext) -> str:
            with socket.create_connection(("127.0.0.1", int(os.environ["DB_PORT"]))) as database:
                database.sendall(context["number"].encode() + b"\\n")
                context["total"] = database.recv(99).decode()
            return "found"

    kernel = sk.Kernel()
    find = kernel.import_skill(Db(), "Db")["find"]
    for number in "7", "8":
        given = sk.ContextVariables(variables={"number": number, "unread": number * 2})
        context = asyncio.run(kernel.run_async(find, input_vars=given))
        print(context.result, context["total"])
"""


class Database(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.queries += 1
        self.wfile.write(self.rfile.readline().strip() + b".%d" % self.server.queries)


@pytest.fixture
def database():
    with socketserver.TCPServer(("127.0.0.1", 0), Database) as server:
        server.queries, server.env = 0, {"DB_PORT": str(server.server_address[1])}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def app(folder):
    folder.write("db.py", PLUGIN)
    folder.write("main.py", PROGRAM)
    folder.write("plandiff.toml", "")
    return folder


def test_capture_suggests_a_stub_for_a_function_that_opened_a_socket(app, database):
    done = app.plandiff("capture", "--program", "--", "main.py", env=database.env)
    assert "`--stub Db-find`" in done.stderr and "was kept from connecting" in done.stderr
    assert database.queries == 4


def test_both_sides_get_what_the_function_returned_wrote_and_raised(app, database):
    command = "capture", "--program", "--stub", "Db-find", "--stub", "Db-fnid", "--", "main.py"
    done = app.plandiff(*command, env=database.env)
    assert "no call of Db-fnid" in done.stderr and "will not pass" not in done.stderr
    (app.path / "last.txt").unlink()
    app.write("plandiff.toml", f'[old]\nref = "{commit(app.path)}"')
    (result,) = app.check("cases")
    assert (result.verdict, result.modern.result, database.queries) == ("same", done.stdout, 4)
    assert done.stdout.splitlines()[4:] == ["found 7", "14.6 2024 7.3 7", "none"]

    edit(app.path / "main.py", '"8"', '"9"')
    (result,) = app.check("cases")
    assert (result.verdict, result.lead_difference().modern, database.queries) == (
        "diverged",
        "9",
        4,
    )


@pytest.mark.sweep
def test_what_an_early_function_wrote_to_its_context_is_recorded(folder, database):
    folder.write("main.py", EARLY_PROGRAM)
    folder.write("plandiff.toml", '[old]\nsdk = "0.3.15.dev0"')
    command = "capture", "--program", "--stub", "Db-find", "--", "main.py"
    done = folder.plandiff(*command, env=database.env)
    assert (done.stdout, database.queries) == ("found 7.1\nfound 8.2\n", 2)
    assert "warning" not in done.stderr
    assert "unread" not in (folder.path / "cases/main.yaml").read_text()
