"""Maps on threads."""

import threading

from robustsparse.parallel import thread_map, threads_for_passes


def test_tasks_share_out_the_threads_of_their_map():
    together = threading.Barrier(2, timeout=10)

    def task(_):
        inner = thread_map(lambda _: threading.get_ident(), range(50), 8)
        share = threads_for_passes()
        together.wait()
        return share, len(set(inner))

    for share, used in thread_map(task, range(2), 4):
        assert share == 2
        assert used <= 2
