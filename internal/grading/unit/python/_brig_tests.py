"""Runs in the tests' sandbox: finds the tests, runs each, and tells brig its verdict."""

from __future__ import annotations

import _ast
import os
import sys
from typing import Any, Callable

from _brig_remote import Abort, Handle, Link, clues, connect
from _brig_wire import dumps, loads

FILE, SETUP_FILE = "test_solution.py", "test_setup.py"
ANNOTATIONS = 0x1000000  # the flag of `from __future__ import annotations`
CHECKING = (_ast.Assert, _ast.Expr, _ast.If, _ast.For, _ast.While, _ast.With, _ast.Try)
DEFINING = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
COROUTINE, GENERATOR = 0x80, 0x20 | 0x200
FIXTURES = "setup", "teardown"

link: Link
module = type(sys)("__main__")
namespace = vars(module)
lines: list[str] = []


class HandOver(BaseException):
    """The tests' own call to a runner, in whose place this driver runs them."""


class State:
    # calls is the link's count when the current test began, and early is whether the top level made any.
    calls = 0
    early = False


def plan(names: list[str]) -> None:
    link.pipe.send(b"P", dumps(names).encode())


def begin(name: str) -> None:
    State.calls, link.last, link.compared = link.calls, None, ""
    link.said.clear()
    link.pipe.send(b"B", name.encode(errors="replace"))


def end() -> None:
    link.pipe.send(b"E")


def involved() -> bool:
    return State.early or link.calls > State.calls


def skipped(why: str, declared: bool) -> None:
    """A test may be left out only where the solution had no say in that."""
    if declared and not State.early:
        link.fail("SKIP", why)
    elif involved():
        link.fail("WA", f"the test was skipped after it had used the solution, so its assertions did not run: {why}")
    else:
        link.fail("JE", f"the test skips itself, so nothing is judged: {why}")


def is_unbound(error: BaseException) -> bool:
    """Tells whether a name is one that no path through the tests could have bound."""
    if type(error) is not NameError:
        return False
    name, codes = str(error).partition("'")[2].partition("'")[0], [compile("\n".join(lines), FILE, "exec")]
    for code in codes:
        codes += [c for c in code.co_consts if type(c) is type(code)]
        if any(i.opname.startswith("STORE") and i.argval == name for i in __import__("dis").get_instructions(code)):
            return False
    return True


def failed(error: BaseException) -> None:
    """Gives the verdict on an exception that ended a test."""
    if isinstance(error, Abort):
        return link.fail("RE", "the solution had ended")
    line, step = 0, error.__traceback__
    while step:
        line, step = step.tb_lineno if step.tb_frame.f_code.co_filename == FILE else line, step.tb_next
    link.quiet = True
    try:
        text = ": ".join(filter(None, (type(error).__name__, str(error)[:1000])))
    except Exception:
        text = type(error).__name__
    link.quiet = False
    place = f"line {line}: {lines[line - 1].strip()[:300]}\n" if 0 < line <= len(lines) else ""
    if "_brig_where" in vars(error):
        link.fail("RE", f"{place}the solution raised {text}{vars(error)['_brig_where']}")
    elif type(error).__name__ in ("SkipTest", "Skipped"):
        skipped(str(error), False)
    elif isinstance(error, ImportError) or not link.calls and not has_data() or is_unbound(error):
        link.fail("JE", place + text)
    else:
        link.fail("WA", place + text + clues())


def has_data() -> bool:
    return not all(isinstance(root, Handle) for root in link.roots.values())


def attempt(name: str, test: Callable[[], object]) -> None:
    begin(name)
    try:
        test()
    except BaseException as error:
        failed(error)
    end()


def hand_over(*_: Any, exit: bool = True, **__: Any) -> Any:
    """Stands in for unittest.main."""
    if exit:
        raise HandOver
    return __import__("types").SimpleNamespace(result=sys.modules["unittest"].TestResult())


def replace_runners(code: str) -> None:
    if "unittest" in code:
        vars(__import__("unittest"))["main"] = hand_over
    if "pytest.main" in code:
        vars(__import__("pytest"))["main"] = lambda *args, **named: 0


def statements(code: str) -> list[tuple[str, Any, bool]]:
    """Compiles each statement of the top level, and says which are tests: those that assert, or call what might."""
    tree: Any = compile(code, FILE, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    found, flags, defined = [], 0, {node.name for node in tree.body if isinstance(node, DEFINING)}
    for node in tree.body:
        compiled = compile(_ast.Module([node], []), FILE, "exec", flags, dont_inherit=True, optimize=0)
        flags |= compiled.co_flags & ANNOTATIONS
        text = "\n".join(lines[node.lineno - 1 : node.end_lineno])
        checks = "assert" in text or "raise" in text or not defined.isdisjoint(compiled.co_names)
        is_text = isinstance(node, _ast.Expr) and isinstance(node.value, _ast.Constant)
        name = f"line {node.lineno}" + (f", column {node.col_offset + 1}" if node.col_offset else "")
        found.append((name, compiled, checks and isinstance(node, CHECKING) and not is_text))
    return found


def run_top_level(steps: list[tuple[str, Any, bool]]) -> bool:
    """Returns whether the rest of the tests can run."""
    for i, (name, code, is_test) in enumerate(steps):
        if is_test:
            begin(name)
        try:
            exec(code, namespace)
        except BaseException as error:
            leaving = isinstance(error, HandOver) or isinstance(error, SystemExit) and not error.code
            if not leaving or any(later for _, _, later in steps[i + 1 :]):
                failed(error)
                if not is_test:
                    return False
            elif leaving:
                if is_test:
                    end()
                return True
        if is_test:
            end()
        State.early = link.calls > 0
    return True


def call(test: Any) -> None:
    flags = test.__code__.co_flags
    if flags & GENERATOR:
        link.abort("JE", "the test is a generator, so its body would not run")
    outcome = test()
    if flags & COROUTINE:
        __import__("asyncio").run(outcome)


def is_function(value: object) -> bool:
    return type(value) is type(call)


def own_tests(used: set[str]) -> dict[str, Callable[[], object]] | None:
    """Returns the plain test functions and methods, or None if they need pytest."""
    found: dict[str, Callable[[], object]] = {}
    case = getattr(sys.modules.get("unittest"), "TestCase", ())
    for name, value in list(namespace.items()):
        if name in link.roots:
            continue
        if name.startswith("test") and isinstance(value, Handle) and f"def {name}(" in "\n".join(lines):
            link.abort("JE", f"{name} is wrapped by the solution, which could then leave it out")
        if name.startswith("test") and is_function(value):
            if value.__code__.co_argcount <= len(value.__defaults__ or ()):
                found[name] = lambda f=value: call(f)  # type: ignore[misc]
            elif name not in used:
                return None
        elif name.startswith("Test") and isinstance(value, type) and not issubclass(value, case):
            if any(member.startswith(FIXTURES) for member in dir(value)):
                return None
            for member in {m: None for c in reversed(value.__mro__) for m in vars(c) if m.startswith("test")}:
                if callable(getattr(value, member)):
                    found[f"{name}.{member}"] = lambda c=value, m=member: call(getattr(c(), m))  # type: ignore[misc]
    hooks = [f"{when}_{what}" for when in FIXTURES for what in ("module", "function")]
    return None if found and any(hook in namespace for hook in hooks) else found


def run_unittest() -> None:
    unittest: Any = sys.modules["unittest"]

    def name_of(test: Any) -> str:
        return test.id().replace("__main__.", "")

    def cases(suite: Any) -> list:
        return [case for test in suite for case in (cases(test) if isinstance(test, unittest.TestSuite) else [test])]

    class Result(unittest.TestResult):
        def startTest(self, test: Any) -> None:
            begin(name_of(test))
            if type(test).__module__ != "__main__" and not is_function(getattr(test, "_testFunc", None)):
                return
            method = getattr(test, test._testMethodName)
            flags = getattr(getattr(method, "__code__", None), "co_flags", 0)
            if flags & GENERATOR or flags & COROUTINE and not isinstance(test, unittest.IsolatedAsyncioTestCase):
                link.fail("JE", "the test is a generator or a coroutine, so unittest would not run its body")

        def stopTest(self, test: Any) -> None:
            end()

        def addError(self, test: Any, error: Any) -> None:
            failed(error[1])

        addFailure = addError

        def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
            if error:
                failed(error[1])

        def addSkip(self, test: Any, why: str) -> None:
            method = getattr(test, getattr(test, "_testMethodName", ""), None)
            skipped(why, any(getattr(o, "__unittest_skip__", False) for o in (test, method)))

        def addExpectedFailure(self, test: Any, error: Any) -> None:
            link.fail("SKIP", "it is expected to fail")

        def addUnexpectedSuccess(self, test: Any) -> None:
            link.fail("SKIP", "it is expected to fail")

    found = cases(unittest.TestLoader().loadTestsFromModule(module))
    plan([name_of(test) for test in found])
    try:
        unittest.TestSuite(found).run(Result())
    except Abort:  # in a class's or the module's set-up
        pass


def run_pytest(code: str) -> None:
    pytest: Any = __import__("pytest")

    def name_of(item: Any) -> str:
        return item.nodeid.partition("::")[2].replace("::", ".")

    class Plugin:
        @pytest.hookimpl(tryfirst=True)
        def pytest_pycollect_makeitem(self, name: str, obj: object) -> list | None:
            own = name.startswith("test") and f"def {name}(" in code and name not in link.roots
            if own and isinstance(obj, Handle):
                link.fail("JE", f"{name} is wrapped by the solution, which could then leave it out")
            return [] if isinstance(obj, Handle) else None

        def pytest_collectreport(self, report: Any) -> None:
            if not report.passed:
                link.fail("JE", f"pytest cannot collect the tests: {str(report.longrepr)[-1000:]}")

        def pytest_collection_finish(self, session: Any) -> None:
            plan([name_of(item) for item in session.items])

        def pytest_runtest_logstart(self, nodeid: str) -> None:
            begin(nodeid.partition("::")[2].replace("::", "."))
            link.quiet = False

        @pytest.hookimpl(tryfirst=True)
        def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool | None:
            if not getattr(getattr(pyfuncitem.obj, "__code__", None), "co_flags", 0) & COROUTINE:
                return None
            named = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
            __import__("asyncio").run(pyfuncitem.obj(**named))
            return True

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
            link.quiet = True
            report = (yield).get_result()
            link.quiet = False
            error = call.excinfo.value if call.excinfo else None
            if isinstance(error, pytest.xfail.Exception):
                skipped(str(error), False)
            elif hasattr(report, "wasxfail") or report.failed and error is None and item.get_closest_marker("xfail"):
                skipped("it is expected to fail", True)
            elif report.skipped:
                marks = any(item.get_closest_marker(mark) for mark in ("skip", "skipif"))
                declared = marks or any(getattr(o, "__unittest_skip__", False) for o in (item.obj, item.cls))
                skipped(str(error), declared and link.calls == State.calls)
            elif isinstance(error, pytest.FixtureLookupError):
                link.fail("JE", f"there is no fixture {error.argname}")
            elif error is not None:
                failed(error)
            elif report.failed:
                link.fail("WA", str(report.longrepr)[-1000:])

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.failed:  # as in a subtest
                link.fail("WA", str(report.longrepr)[-1000:])

        def pytest_runtest_logfinish(self) -> None:
            end()

    with open(FILE, "w", encoding="utf-8") as file:
        file.write(code)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = "-s -qq --assert=plain --tb=no --no-header -p no:cacheprovider -p no:faulthandler --noconftest"
    link.quiet = True
    status = __import__("_pytest.config").config.main([*options.split(), FILE], plugins=[Plugin()])
    link.quiet = False
    if status not in (0, 1, 5):
        link.fail("WA" if link.calls else "JE", f"pytest ended with status {int(status)}")


def run(code: str, setup: str) -> None:
    lines[:] = code.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    module.__file__ = os.path.abspath(FILE)
    sys.modules["__main__"] = sys.modules[FILE[: -len(".py")]] = module
    steps = statements(code)
    plan([name for name, _, is_test in steps if is_test])
    replace_runners(code)
    if setup:
        exec(compile(setup, SETUP_FILE, "exec", dont_inherit=True, optimize=0), namespace)
    link.load()
    bound = {name: link.roots[name] for name in link.names}
    sys.modules["solution"] = type(sys)("solution")
    vars(sys.modules["solution"]).update(bound)
    namespace.update(bound)
    if not run_top_level(steps):
        return
    used = {name for _, compiled, is_test in steps if is_test for name in compiled.co_names}
    tests = None if "pytest" in code and "pytest" in sys.modules else own_tests(used)
    if tests is None:
        return run_pytest(code)
    plan(list(tests))
    if "unittest" in sys.modules:
        run_unittest()
    for name, test in tests.items():
        attempt(name, test)


def main() -> None:
    global link
    link = connect()
    link.pipe.send(b"H")
    given = loads(link.pipe.receive()[1].decode())
    link.names = given["functions"]
    try:
        run(given["code"], given["setup"])
    except Abort:
        pass
    except BaseException as error:
        failed(error)
    link.pipe.send(b"Z", b"used" if link.calls or has_data() else b"")
    os._exit(0)
