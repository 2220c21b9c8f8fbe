"""Uses the parts of the standard library that a tight policy breaks first."""

import multiprocessing
import sqlite3

if __name__ == "__main__":
    database = sqlite3.connect("data.db")
    database.executescript("pragma journal_mode=wal; create table t(n); insert into t values (42);")
    with multiprocessing.Pool(2) as pool:
        print(database.execute("select n from t").fetchone()[0], pool.map(abs, [-1, -2]))
