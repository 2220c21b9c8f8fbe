import asyncio
import os

from pyston import File, PystonClient
from pyston.exceptions import ExecutionError


async def main():
    client = PystonClient(api_key=os.environ["BRIG_TOKEN"], base_url=os.environ["BRIG_URL"] + "/api/v2/")
    assert {"python", "bash", "c++"} <= await client.languages()
    files = [
        File("import sys, helper\nprint(helper.name, input(), *sys.argv[1:])"),
        File("name = 'helper'", "helper.py"),
    ]
    out = await client.execute("py", files, stdin="in", args=["a b"])
    assert out.success and str(out) == "helper in a b\n" and out.run_stage.code == 0, out.raw_json
    try:
        await client.execute("cobol", [File("")])
    except ExecutionError as error:
        assert "runtime is unknown" in str(error), error
    else:
        raise AssertionError("an unknown language ran")
    await client.close_session()


asyncio.run(main())
