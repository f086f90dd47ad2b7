"""Workers, longer tables, and memory."""

import tracemalloc

from benchmarks import cases
from benchmarks.timing import duration, figure, seconds


def two_jobs(case, count):
    rows = case.rows(count)
    models = [case.fit(n_jobs=jobs) for jobs in (1, 2)]
    one, two = (seconds(lambda model=model: model.predict_belief(rows), budget=3) for model in models)
    return {
        "case": f"{case.label}, {count:,} rows",
        "one job": duration(one),
        "two jobs": duration(two),
        "speed-up": figure(one / two),
    }


def _tenfold(work, call):
    """`call(1)` and `call(10)` return the jobs to time. Memory is NumPy's peak, output included."""
    small = call(1)
    large = call(10)
    small_time = seconds(small)
    large_time = seconds(large)
    tracemalloc.start()
    large()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return {
        "work": work,
        "time": duration(small_time),
        "ten times as many": duration(large_time),
        "ratio": figure(large_time / small_time),
        "peak memory, MB": figure(round(peak, 1)),
    }


def tenfold():
    def training(rows, features, classes, predicted):
        def call(times):
            case = cases.generated(rows * times, features, classes)
            if not predicted:
                return case.fit
            new = case.rows(predicted)
            return lambda: case.fit().predict_belief(new)

        return call

    def predicting(case, count):
        def call(times):
            model = case.fit()
            rows = case.rows(count * times)
            return lambda: model.predict_belief(rows)

        return call

    yield _tenfold("fit on 100,000 × 10, 4 classes", training(100_000, 10, 4, 0))
    yield _tenfold("fit on 5,000 × 10, 4 classes, and predict 20 rows", training(5000, 10, 4, 20))
    yield _tenfold("fit on 5,000 × 10, 2 classes, and predict 200 rows", training(5000, 10, 2, 200))
    yield _tenfold("predict 300 rows of wine2", predicting(cases.instance("wine2"), 300))
    yield _tenfold("predict 10,000 rows of 50 × 2, 2 classes", predicting(cases.generated(50, 2, 2), 10_000))
