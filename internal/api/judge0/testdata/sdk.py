import json
import os

import judge0

url, headers = os.environ["BRIG_URL"] + "/judge0", {"X-Auth-Token": os.environ["BRIG_TOKEN"]}

client = judge0.Client(url, headers)
one = judge0.run(client=client, source_code="print(input())", language=judge0.PYTHON, stdin="héllo", memory_limit=64000)
assert (one.status, one.stdout, one.exit_code) == (judge0.Status.ACCEPTED, "héllo\n", 0), one
assert one.finished_at >= one.created_at and one.memory > 0 and one.wall_time > 0, one

cases = judge0.run(
    client=client, source_code="read a; echo $((a * 2))", language=judge0.BASH, test_cases=[("1", "2"), ("2", "5")]
)
assert [c.status for c in cases] == [judge0.Status.ACCEPTED, judge0.Status.WRONG_ANSWER], cases

files = judge0.Filesystem(content=[judge0.File(name="data/a.txt", content="from a file")])
with_files = judge0.run(client=client, source_code="cat data/a.txt", language=judge0.BASH, additional_files=files)
assert with_files.stdout == "from a file", with_files

assert client.get_language(71).name == "Python" and len(client.get_statuses()) == 14

# With no client and no language, the SDK asks both of Judge0's services.
os.environ.update(JUDGE0_CE_ENDPOINT=url, JUDGE0_EXTRA_CE_ENDPOINT=url + "/extra")
os.environ.update(JUDGE0_CE_AUTH_HEADERS=json.dumps(headers), JUDGE0_EXTRA_CE_AUTH_HEADERS=json.dumps(headers))
assert judge0.run(source_code="print(6 * 7)").stdout == "42\n"
