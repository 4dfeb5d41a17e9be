import subprocess
import sys
import time

from parsing.benchmarks.memory import MemoryMonitor, find_service_pids, measure_resident_bytes


def test_memory_monitor_includes_child_processes():
    program = "block = b'x' * 200_000_000; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        child.stdout.readline()
        with MemoryMonitor() as monitor:
            assert child.pid in find_service_pids()
            assert 200e6 < measure_resident_bytes([child.pid]) < 250e6
        child.communicate(b"\n")
    assert monitor.get_peak_bytes(0, time.time()) > 200e6
    assert monitor.get_peak_bytes(0, 1) == measure_resident_bytes([child.pid]) == 0
