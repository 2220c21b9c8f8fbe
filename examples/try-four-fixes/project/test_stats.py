import json
import pathlib
import unittest

from stats import median


class Median(unittest.TestCase):
    def test_cases(self):
        cases = json.loads(pathlib.Path("build/cases.json").read_text())
        for values, expected in cases:
            self.assertEqual(median(values), expected)
