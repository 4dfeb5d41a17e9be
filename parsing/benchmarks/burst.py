"""Parse throughput with many concurrent clients, and page latency under that load."""

from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle, islice
from statistics import median
from time import perf_counter

from django.urls import reverse

from parsing.benchmarks import Metrics
from parsing.benchmarks.api import open_parse_session, time_engine_parse
from parsing.benchmarks.context import BenchmarkContext
from parsing.benchmarks.timing import time_call

CLIENT_COUNT = 20
PAGE_INTERVAL_SECONDS = 2


def run_benchmark(context: BenchmarkContext) -> Metrics:
    files = list(islice(cycle(context.photo_files), context.request_count))
    page_path = reverse("dashboard:images", args=[context.model.dataset_id])
    with ThreadPoolExecutor(CLIENT_COUNT) as pool, open_parse_session(context) as session:

        def run_client(client_files: list[bytes]) -> float:
            """Submit every photo, then wait for every result. Return the end time."""
            for parse in [session.submit_photo(data) for data in client_files]:
                session.wait_for_parse(parse)
            return perf_counter()

        # Warm up the worker and this process.
        session.parse_photo(files[0])
        time_engine_parse(context, files[0])
        engine_seconds = [time_engine_parse(context, data) for data in context.photo_files]
        page_seconds: list[float] = []
        start_time = perf_counter()
        futures = [
            pool.submit(run_client, files[index::CLIENT_COUNT]) for index in range(CLIENT_COUNT)
        ]
        while not page_seconds or wait(futures, PAGE_INTERVAL_SECONDS).not_done:
            page_seconds.append(time_call(lambda: context.client.send_request(page_path))[1])
        elapsed_seconds = max(future.result() for future in futures) - start_time
        engine_seconds += [time_engine_parse(context, data) for data in context.photo_files]
    return {
        "requests": len(files),
        "clients": CLIENT_COUNT,
        "seconds": elapsed_seconds,
        "parses_a_second": len(files) / elapsed_seconds,
        "engine_parses_a_second": len(engine_seconds) / sum(engine_seconds),
        "page_median_ms": 1000 * median(page_seconds),
        "page_slowest_ms": 1000 * max(page_seconds),
    }
