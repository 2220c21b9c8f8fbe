"""Drives E2B's Python SDKs against the server that the environment names."""

import asyncio
import base64
import io
import json
import os
import pathlib
import tempfile
import time
import unittest
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from typing import Any

import e2b
import e2b_code_interpreter as interpreter
from e2b import CommandExitException, Sandbox, SandboxException, SandboxQuery

assert os.environ["E2B_API_URL"].startswith("http://127.0.0.1:")


def eventually(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Lifecycle(unittest.TestCase):
    def test_create_connect_time_out_and_kill(self) -> None:
        with Sandbox.create(timeout=600, metadata={"brig.min_tier": "container"}, envs={"A": "1"}) as sandbox:
            info = sandbox.get_info()
            self.assertEqual((info.metadata["brig.tier"], info.metadata["brig.keeps"]), ("container", "files"))
            self.assertEqual((info.end_at - info.started_at).seconds, 600)
            again = Sandbox.connect(sandbox.sandbox_id, timeout=10)
            self.assertEqual(again.get_info().end_at, info.end_at)
            self.assertEqual(again.commands.run("echo $A").stdout, "1\n")
            self.assertTrue(sandbox.is_running())
            sandbox.set_timeout(1)
            eventually(lambda: not sandbox.is_running())
            self.assertFalse(sandbox.kill())
            self.assertRaises(e2b.SandboxNotFoundException, Sandbox.connect, sandbox.sandbox_id)

    def test_kill_ends_a_command(self) -> None:
        sandbox = Sandbox.create()
        sleeper = sandbox.commands.run("sleep 999", background=True)
        self.assertTrue(sandbox.kill())
        self.assertRaisesRegex(SandboxException, "was killed", sleeper.wait)
        self.assertRaisesRegex(SandboxException, "was not found", sandbox.files.read, "x")

    def test_list_filters_and_pages(self) -> None:
        label = {"a b": f"50% & {uuid.uuid4()}+é"}
        with Sandbox.create(metadata=label) as old, Sandbox.create(), Sandbox.create(metadata=label) as new:
            pages, found = Sandbox.list(SandboxQuery(metadata=label), limit=1), []
            while pages.has_next:
                found.append([info.sandbox_id for info in pages.next_items()])
            self.assertEqual(found, [[new.sandbox_id], [old.sandbox_id]])

    def test_what_brig_lacks_is_refused_in_words(self) -> None:
        for options, words in [
            ({"allow_internet_access": True, "api_key": os.environ["BARE_KEY"]}, "internet access"),
            ({"template": "plain", "api_key": os.environ["BARE_KEY"]}, "no template"),
            ({"network": {"allow_out": ["192.0.2.1"]}}, "internet access"),
            ({"lifecycle": {"on_timeout": {"action": "pause", "mode": "full"}}}, "keeping memory"),
            ({"template": "mine"}, "no template"),
            ({"metadata": {"brig.min_tier": "vm"}}, 'the floor is "vm"'),
            ({"metadata": {"brig.mintier": "vm"}}, "use brig.min_tier"),
            ({"metadata": {"brig.grants": "unknown"}}, "unknown"),
        ]:
            self.assertRaisesRegex(SandboxException, words, Sandbox.create, **options)
        self.assertRaises(e2b.AuthenticationException, Sandbox.create, api_key="e2b_00")
        with Sandbox.create("named", allow_internet_access=False) as sandbox:
            self.assertRaisesRegex(SandboxException, "keeping memory", sandbox.pause, mode="full")
            self.assertRaisesRegex(SandboxException, "keeping memory", sandbox.create_snapshot, mode="full")
            self.assertRaisesRegex(SandboxException, "metadata", sandbox.files.write, "a", "", metadata={"k": "v"})

    def test_asynchronous_sdk(self) -> None:
        async def drive() -> tuple[str, str | None]:
            async with await interpreter.AsyncSandbox.create() as sandbox:
                await sandbox.files.write("n", "21")
                cell = await sandbox.run_code("int(open('n').read()) * 2")
                return (await sandbox.commands.run("cat n")).stdout, cell.text

        self.assertEqual(asyncio.run(drive()), ("21", "42"))


class Inside(unittest.TestCase):
    def setUp(self) -> None:
        self.sandbox = interpreter.Sandbox.create(metadata={"brig.grants": "crm"})
        self.addCleanup(self.sandbox.kill)

    def test_commands(self) -> None:
        commands = self.sandbox.commands
        result = commands.run("echo $B $PWD; echo é >&2", envs={"B": "2"}, cwd="/tmp")
        self.assertEqual((result.stdout, result.stderr, result.exit_code), ("2 /tmp\n", "é\n", 0))
        with self.assertRaises(CommandExitException) as failed:
            commands.run("cat; exit 3")
        self.assertEqual(failed.exception.exit_code, 3)
        self.assertEqual(len(commands.run("head -c 3000000 /dev/zero").stdout), 3_000_000)
        self.assertRaises(e2b.InvalidArgumentException, commands.run, "true", cwd="/missing")
        self.assertRaises(e2b.TimeoutException, commands.run, "sleep 999", timeout=0.5)
        eventually(lambda: not commands.list())

    def test_a_command_lasts_until_its_output_ends(self) -> None:
        commands = self.sandbox.commands
        self.assertEqual(commands.run("(sleep 0.3; echo b) &").stdout, "b\n")
        self.assertEqual(commands.run("(sleep 0.3; echo c >&2) > /dev/null &").stderr, "c\n")
        self.assertEqual(commands.run("sleep 999 > /dev/null 2>&1 &").exit_code, 0)
        self.assertRaises(e2b.TimeoutException, commands.run, "sleep 999 &", timeout=0.5)
        eventually(lambda: not commands.list())

    def test_an_ended_command_still_tells_its_exit_code(self) -> None:
        commands = self.sandbox.commands
        handle = commands.run("exit 3", background=True)
        eventually(lambda: not commands.list())
        self.assertRaisesRegex(CommandExitException, "code 3", commands.connect(handle.pid).wait)

    def test_writing_keeps_modes_and_links(self) -> None:
        files, run = self.sandbox.files, self.sandbox.commands.run
        run("echo old > run.sh; chmod +x run.sh; ln -s run.sh soft; ln run.sh hard")
        run("mkdir d; ln -s d to-d; ln -s no cut")
        for name in ("run.sh", "soft", "hard"):
            files.write(name, f"#!/bin/sh\necho {name}")
            self.assertEqual(run("./run.sh; ./soft; ./hard; readlink soft").stdout, f"{name}\n" * 3 + "run.sh\n")
        links = {e.name: (e.symlink_target, e.symlink_target_type) for e in files.list("/home/user")}
        self.assertEqual(links["soft"], ("/home/user/run.sh", e2b.FileType.FILE))
        self.assertEqual(links["to-d"], ("/home/user/d", e2b.FileType.DIR))
        self.assertEqual(links["cut"], ("/home/user/no", None))
        self.assertFalse(files.make_dir("to-d"))

    def test_background_commands(self) -> None:
        commands = self.sandbox.commands
        first = commands.run("tr a-z A-Z", background=True, stdin=True)
        first.disconnect()
        self.assertEqual([(p.pid, p.args[-1]) for p in commands.list()], [(first.pid, "tr a-z A-Z")])
        second = commands.connect(first.pid)
        second.send_stdin("one ")
        commands.stream_input(first.pid, iter([b"two ", b"three"]))
        second.close_stdin()
        self.assertEqual(second.wait().stdout, "ONE TWO THREE")
        sleeper = commands.run("sleep 999", background=True)
        self.assertTrue(sleeper.kill())
        self.assertRaises(CommandExitException, sleeper.wait)
        self.assertFalse(sleeper.kill())

    def test_files(self) -> None:
        files, data = self.sandbox.files, os.urandom(2_000_000)
        self.assertEqual(files.write("/home/user/a/数 据.txt", "é").path, "/home/user/a/数 据.txt")
        self.assertEqual(self.sandbox.commands.run("cat a/* ~/a/* /home/user/a/*").stdout, "ééé")
        files.write("a/b/big", io.BytesIO(data), gzip=True)
        self.assertEqual(files.read("a/b/big", format="bytes"), data)
        files.write_files([{"path": "c/1", "data": "one"}, {"path": "/tmp/2", "data": ""}])
        self.assertEqual((files.read("c/1"), files.read("/tmp/2")), ("one", ""))
        self.assertEqual([e.name for e in files.list("a", depth=2)], ["b", "big", "数 据.txt"])
        self.assertEqual((files.make_dir("d/e"), files.make_dir("d/e")), (True, False))
        self.assertEqual(files.rename("a/b/big", "d/big").size, len(data))
        self.assertEqual(files.get_info("d").type, e2b.FileType.DIR)
        files.remove("d")
        self.assertEqual((files.exists("d"), files.exists("a")), (False, True))
        self.assertRaises(e2b.FileNotFoundException, files.read, "d/big")
        self.assertIn("Name:\thead\n", files.read("/proc/self/status"))
        self.assertRaises(e2b.FileNotFoundException, files.read, "/proc/nothing")
        self.assertRaises(SandboxException, files.read, "/proc/1/environ")

    def test_a_full_disk(self) -> None:
        with Sandbox.create(metadata={"brig.limits": json.dumps({"disk_bytes": 1 << 20})}) as small:
            small.files.write("fits", bytes(1000))
            self.assertRaises(e2b.NotEnoughSpaceException, small.files.write, "large", bytes(2 << 20))

    def test_signed_urls(self) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        urllib.request.urlopen(urllib.request.Request(self.sandbox.upload_url("up"), b"sent", headers)).close()
        url = self.sandbox.download_url("up", use_signature_expiration=600)
        with urllib.request.urlopen(url) as reply:
            self.assertEqual(reply.read(), b"sent")
        for bad in (url.replace("path=up", "path=u"), self.sandbox.download_url("up", use_signature_expiration=-5)):
            self.assertRaisesRegex(urllib.error.HTTPError, "401", urllib.request.urlopen, bad)
        self.assertRaisesRegex(urllib.error.HTTPError, "401", urllib.request.urlopen, url, b"overwritten")

    def test_cells(self) -> None:
        run = self.sandbox.run_code
        first = run("x = 6\nprint('a\\x85b\\n')\nx * 7")
        self.assertEqual((first.text, "".join(first.logs.stdout), first.error), ("42", "a\x85b\n\n", None))
        failed = run("x / 0")
        self.assertEqual((failed.error.name, failed.execution_count), ("ZeroDivisionError", 2))
        self.assertIn("x / 0", failed.error.traceback)
        picture = run("class P:\n    def _repr_png_(self): return b'PNG'\nP()").results[0]
        self.assertEqual(base64.b64decode(picture.png), b"PNG")
        self.assertEqual(run("import os; os.environ['C']", envs={"C": "3"}).text, "3")
        self.assertEqual(run("const y: number = 4; y + 1", language="ts").text, "5")
        self.assertEqual(run("echo $((6 * 7))", language="bash").logs.stdout, ["42\n"])
        self.assertEqual(run("1", language="cobol").error.name, "BrigError")
        self.assertRaises(e2b.TimeoutException, run, "import time; time.sleep(999)", timeout=1)
        self.assertEqual(run("x").text, "6")
        self.assertEqual(run("os.kill(os.getpid(), 9)").error.name, "signal")

    def test_a_result_has_all_its_forms_whole(self) -> None:
        run = self.sandbox.run_code
        (result,) = run("{'a': [1, None, float('nan')], 2: '\\u2028<'}").results
        self.assertEqual((result.json, result.is_main_result), ({"a": [1, None, None], "2": "\u2028<"}, True))
        self.assertEqual(run("[1, 'b']").results[0].json, [1, "b"])
        self.assertEqual([(r.text, r.json) for r in run("{'a': print}").results], [(repr({"a": print}), None)])
        (result,) = run("class T:\n    _repr_html_ = __repr__ = lambda _: '<p>'\nT()").results
        self.assertEqual((result.text, result.html, result.is_main_result), ("<p>", "<p>", True))
        long = "".join(map(str, range(600_000)))
        self.assertTrue(run("long = ''.join(map(str, range(600_000))); long").text == long)
        self.assertTrue(run("display(long)").results[0].text == long)
        self.assertTrue(run("raise ValueError(long)").error.value == long)
        self.assertTrue(run("Array.from({length: 600000}, (_, i) => i).join('')", language="js").text == long)
        self.assertEqual(run("'x' * (40 << 20)").error.name, "output_limit")

    def test_a_cell_may_change_the_sandboxs_variables(self) -> None:
        with interpreter.Sandbox.create(envs={"A": "1", "B": "1"}) as sandbox:
            code = "import os; os.environ['A'] += '2'; os.getenv('B')"
            self.assertEqual(sandbox.run_code(code, envs={"B": "3"}).text, "3")
            self.assertEqual(sandbox.run_code("os.getenv('A') + os.getenv('B')").text, "121")

    def test_contexts(self) -> None:
        sandbox = self.sandbox
        context = sandbox.create_code_context(cwd="/tmp")
        self.assertEqual(sandbox.run_code("import os; z = 1; os.getcwd()", context=context).text, "/tmp")
        self.assertEqual(sandbox.run_code("z").error.name, "NameError")
        self.assertIn(context, sandbox.list_code_contexts())
        sandbox.restart_code_context(context)
        self.assertEqual(sandbox.run_code("z", context=context).error.name, "NameError")
        sandbox.remove_code_context(context)
        self.assertRaises(e2b.NotFoundException, sandbox.run_code, "1", context=context)

    def test_grants(self) -> None:
        code = "import host; host.get('crm', '/customers/7').json()['id'], host.get('crm', '/admin').status"
        self.assertEqual(self.sandbox.run_code(code).text, "(7, 403)")
        call = """python3 -c "import host; print(host.get('crm', '/customers/7').json()['id'])\""""
        waiting = self.sandbox.commands.run(f"read line; {call}", background=True, stdin=True)
        self.assertEqual(self.sandbox.commands.run(call).stdout, "7\n")
        self.assertEqual(self.sandbox.run_code(code).text, "(7, 403)")
        waiting.send_stdin("\n")
        self.assertEqual(waiting.wait().stdout, "7\n")


class Networks(unittest.TestCase):
    def test_rules_only_narrow(self) -> None:
        code = """
import host, urllib.request
port = host.get("crm", "/customers/port").json()["port"]
for name in ("docs", "api"):
    try:
        urllib.request.urlopen(f"http://{name}.test:{port}/").close()
        print(name, end=" ")
    except OSError:
        pass"""
        for options, want in [
            ({}, "docs api"),
            ({"network": {"allow_out": ["docs.test"], "deny_out": [e2b.ALL_TRAFFIC]}}, "docs"),
            ({"network": {"deny_out": ["127.0.0.0/8"]}}, ""),
            ({"allow_internet_access": False}, ""),
            ({"api_key": os.environ["BARE_KEY"]}, ""),
        ]:
            with interpreter.Sandbox.create(metadata={"brig.grants": "crm"}, **options) as sandbox:
                cell = sandbox.run_code(code)
                self.assertEqual(("".join(cell.logs.stdout).strip(), cell.error), (want, None), options)
                self.assertEqual(sandbox.get_info().allow_internet_access, bool(want))


class Roots(unittest.TestCase):
    def test_users(self) -> None:
        with Sandbox.create() as sandbox:
            run, files = sandbox.commands.run, sandbox.files
            self.assertEqual(run("echo 1 > /etc/mine; id -un", user="root").stdout, "root\n")
            self.assertRaises(CommandExitException, run, "echo 2 > /etc/mine", user="user")
            self.assertEqual(run("id -un", user="nobody").stdout, "nobody\n")
            files.write("/opt/a/b", "text", user="nobody")
            files.make_dir("/opt/c", user="root")
            files.write("d", "")
            self.assertEqual(run("stat -c %U /opt/a /opt/a/b /opt/c d").stdout, "nobody\nnobody\nroot\nuser\n")
            self.assertEqual(files.read("/opt/a/b", user="root"), "text")
            self.assertRaisesRegex(SandboxException, "no user", files.write, "e", "", user="eve")
            self.assertRaisesRegex(SandboxException, "no such user", run, "id", user="eve")

    def test_an_image_gets_a_home(self) -> None:
        self.assertEqual((e2b.Template.exists("tools"), e2b.Template.exists("missing")), (True, False))
        with Sandbox.create("tools") as sandbox:
            sandbox.files.write("/home/user/a", "1")
            self.assertEqual(sandbox.commands.run("cat a ~/a /home/user/a; id -u", user="user").stdout, "1111000\n")
            self.assertFalse(sandbox.files.exists("/usr/bin/python3"))

    def test_an_image_keeps_its_own_home(self) -> None:
        with Sandbox.create("homely") as sandbox:
            self.assertEqual(sandbox.files.read("/home/user/own"), "mine\n")
            sandbox.files.write("a", "1")
            result = sandbox.commands.run("echo 2 >> a; echo > new; cat ~/a; id -u; pwd")
            self.assertEqual(result.stdout, "12\n1001\n/home/user\n")


def state(sandbox: Sandbox) -> str:
    return str(sandbox.get_info().state.value)


class Lasting(unittest.TestCase):
    def create(self, *template: str, **options: Any) -> interpreter.Sandbox:
        sandbox = interpreter.Sandbox.create(*template, **options)
        self.addCleanup(sandbox.kill)
        return sandbox

    def test_pause_and_connect(self) -> None:
        label = {"run": str(uuid.uuid4())}
        sandbox = self.create(metadata=label, envs={"A": "1"}, lifecycle={"paused_retention": 7200})
        sandbox.commands.run("echo kept > /etc/mine", user="root")
        context = sandbox.create_code_context(cwd="/tmp")
        sandbox.run_code("x = 1", context=context)
        sleeper = sandbox.commands.run("sleep 999", background=True)
        self.assertEqual((sandbox.pause(), sandbox.beta_pause(), sandbox.is_running()), (True, False, False))
        self.assertRaisesRegex(SandboxException, "paused", sleeper.wait)
        self.assertRaisesRegex(SandboxException, "paused", sandbox.files.read, "/etc/mine")
        self.assertEqual(Sandbox.list(SandboxQuery(metadata=label, state=[e2b.SandboxState.RUNNING])).next_items(), [])
        (info,) = Sandbox.list(SandboxQuery(metadata=label, state=[e2b.SandboxState.PAUSED])).next_items()
        self.assertEqual(info.metadata["brig.restored"], "files")
        self.assertEqual((info.paused_expires_at - info.end_at).seconds, 7200)
        self.assertEqual(Sandbox.connect(sandbox.sandbox_id).commands.run("cat /etc/mine; echo $A").stdout, "kept\n1\n")
        self.assertEqual((state(sandbox), sandbox.commands.list()), ("running", []))
        self.assertEqual(sandbox.run_code("x", context=context).error.name, "NameError")
        self.assertEqual(sandbox.run_code("import os; os.getcwd()", context=context).text, "/tmp")
        sandbox.pause(mode="filesystem")
        self.assertEqual((sandbox.kill(), sandbox.kill()), (True, False))

    def test_a_timeout_pauses(self) -> None:
        waits = self.create(lifecycle={"on_timeout": "pause"})
        wakes = self.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
        for sandbox in (waits, wakes):
            sandbox.files.write("a", "kept")
            sandbox.set_timeout(0)
        eventually(lambda: state(waits) == state(wakes) == "paused")
        self.assertRaisesRegex(SandboxException, "paused", waits.files.read, "a")
        self.assertEqual((wakes.files.read("a"), state(wakes), state(waits)), ("kept", "running", "paused"))
        self.assertEqual(waits.connect().files.read("a"), "kept")

    def test_snapshots(self) -> None:
        source, name = self.create(envs={"A": "1"}), f"prepared-{uuid.uuid4()}"
        source.files.write("a", "first")
        first = source.create_snapshot(name)
        source.files.write("a", "second")
        second = source.create_snapshot(name)
        self.assertEqual(source.list_snapshots().next_items(), [second, first])
        self.assertEqual(self.create(first.snapshot_id).commands.run("cat a; echo $A").stdout, "first1\n")
        latest = self.create(name)
        self.assertEqual((latest.files.read("a"), latest.list_snapshots().next_items()), ("second", []))
        stranger = {"api_key": os.environ["BARE_KEY"]}
        self.assertRaisesRegex(SandboxException, "no template", Sandbox.create, first.snapshot_id, **stranger)
        self.assertFalse(Sandbox.delete_snapshot(first.snapshot_id, **stranger))
        self.assertEqual([Sandbox.delete_snapshot(n) for n in (first.snapshot_id, name, name)], [True, True, False])

    def test_forks(self) -> None:
        source = self.create(metadata={"brig.owner": "ann"}, network={"allow_out": ["api.test"]})
        source.files.write("a", "shared")
        left, right = source.fork(count=2)
        self.addCleanup(left.kill)
        self.addCleanup(right.kill)
        left.files.write("a", "left")
        right.pause()
        self.assertEqual([s.connect().files.read("a") for s in (source, left, right)], ["shared", "left", "shared"])
        self.assertEqual((left.get_info().metadata["brig.internet"], source.list_snapshots().next_items()), ("api", []))


class Live(unittest.TestCase):
    def setUp(self) -> None:
        self.sandbox = interpreter.Sandbox.create()
        self.addCleanup(self.sandbox.kill)

    def test_terminal(self) -> None:
        pty, seen = self.sandbox.pty, bytearray()
        shell = pty.create(e2b.PtySize(rows=24, cols=80))
        pty.resize(shell.pid, e2b.PtySize(rows=31, cols=101))
        pty.send_stdin(shell.pid, b"stty size; exit\n")
        shell.wait(on_pty=seen.extend)
        self.assertIn(b"31 101\r\n", seen)

    def test_port(self) -> None:
        def get(token: str | None) -> tuple[int, bytes]:
            headers = {"Host": self.sandbox.get_host(8000)} | ({"E2B-Traffic-Access-Token": token} if token else {})
            try:
                with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
                    return reply.status, reply.read()
            except urllib.error.HTTPError as refusal:
                return refusal.code, b""

        url, token = os.environ["E2B_SANDBOX_URL"] + "/health", self.sandbox.traffic_access_token
        self.assertEqual(get(token)[0], 502)
        self.sandbox.files.write("health", "mine")
        self.sandbox.commands.run("python3 -m http.server -b 127.0.0.1 8000", background=True, timeout=0)
        eventually(lambda: get(token) == (200, b"mine"))
        with Sandbox.create() as other:
            self.assertEqual([get(None)[0], get(other.traffic_access_token)[0]], [401, 401])

    def test_watcher(self) -> None:
        files = self.sandbox.files
        files.make_dir("a/b")
        watcher = files.watch_dir("a", recursive=True, include_entry=True)
        files.write("a/b/c", "text")
        events: list[Any] = []
        eventually(lambda: events.extend(watcher.get_new_events()) or bool(events))
        first = events[0]
        self.assertEqual((first.name, first.type.value, first.entry.path), ("b/c", "create", "/home/user/a/b/c"))
        self.assertEqual((first.entry.owner, files.get_info("/etc").group), ("user", "root"))
        watcher.stop()
        self.assertRaises(e2b.NotFoundException, files.watch_dir, "missing")

    def test_metrics(self) -> None:
        self.sandbox.run_code("held = b'x' * (100 << 20); open('big', 'wb').write(held[: 20 << 20])")
        [now] = self.sandbox.get_metrics()
        self.assertTrue(100 << 20 < now.mem_used < now.mem_total, now)
        self.assertTrue(20 << 20 <= now.disk_used < now.disk_total and now.cpu_used_pct > 0, now)

    def test_bash_keeps_its_state(self) -> None:
        self.sandbox.run_code("cd /tmp; x=6; export USER=eve", language="bash")
        self.assertEqual(self.sandbox.run_code("echo $x $PWD $USER", language="bash").logs.stdout, ["6 /tmp eve\n"])

    def test_chart_and_data(self) -> None:
        run = self.sandbox.run_code
        self.assertEqual(run("import pandas; pandas.DataFrame({'a': [1, 2]})").results[0].data, {"a": [1, 2]})
        code = "import matplotlib.pyplot as p; _, (a, b) = p.subplots(2); a.barh(['x', 'y'], [3, 4]); b.plot([5], [6]);"
        bars, line = run(code).results[0].chart.elements
        self.assertEqual([(bar.label, bar.value) for bar in bars.elements], [("x", 3), ("y", 4)])
        self.assertEqual(line.elements[0].points, [(5, 6)])
        shown = run("from PIL import Image; i = Image.new('L', (1, 1)); i.show(); i.save('i.png')").results
        self.assertEqual([base64.b64decode(picture.png)[1:4] for picture in shown], [b"PNG", b"PNG"])


class Builds(unittest.TestCase):
    def test_build(self) -> None:
        build, bare = e2b.Template.build, os.environ["BARE_KEY"]
        with tempfile.TemporaryDirectory() as context:
            pathlib.Path(context, "it's").write_text("copied")
            template = e2b.Template(file_context_path=context).from_image("plain").set_envs({"A": 'a "b"'})
            recipe = template.set_workdir("/app").copy("it's", "in").run_cmd('echo "$(cat in) $A $(id -un)" > out')
            self.assertRaisesRegex(e2b.BuildException, "may not build", build, recipe, "made", api_key=bare)
            for taken in "plain", "tools", "base":
                self.assertRaisesRegex(e2b.BuildException, "operator's", build, recipe, taken)
            build(recipe, "made")
        for wrong, words in [
            (e2b.Template().from_image("127.0.0.1:1/absent"), "no template"),
            (e2b.Template().from_template("made").run_cmd("exit 3"), "3"),
            (e2b.Template().from_template("made").set_start_cmd("true", "true"), "start or ready"),
        ]:
            self.assertRaisesRegex(e2b.BuildException, words, build, wrong, "made")
        with Sandbox.create("made") as sandbox:
            self.assertEqual(sandbox.commands.run("cat out").stdout, 'copied a "b" user\n')
        with self.assertRaisesRegex(SandboxException, "no template") as refused:
            Sandbox.create("made", api_key=bare)
        self.assertNotIn("/made", str(refused.exception))  # though a pattern under [images] matches its name
        self.assertTrue(Sandbox.delete_snapshot("made"))
        self.assertFalse(e2b.Template.exists("made"))


class Memory(unittest.TestCase):
    def test_variables_and_commands(self) -> None:
        with interpreter.Sandbox.create(allow_internet_access=False) as sandbox:
            sandbox.run_code("x = 6")
            pid = sandbox.commands.run("tr a-z A-Z", background=True, stdin=True).pid
            sandbox.pause(mode="full")
            self.assertRaisesRegex(SandboxException, "reboot", sandbox.connect, on_resume="reboot")
            self.assertEqual(sandbox.connect().run_code("x").text, "6")
            with sandbox.fork()[0] as fork:
                cell = fork.run_code("import os; f'{x} ' + os.getenv('E2B_SANDBOX_ID')")
                self.assertEqual(cell.text, f"6 {fork.sandbox_id}")
            command = sandbox.commands.connect(pid)
            command.send_stdin("kept")
            command.close_stdin()
            self.assertEqual(command.wait().stdout, "KEPT")
            sandbox.pause(mode="filesystem")
            self.assertEqual(sandbox.connect().run_code("x").error.name, "NameError")


unittest.main()
