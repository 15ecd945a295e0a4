"""Another process on the same folder, which runs the functions that it is sent."""

import multiprocessing
import traceback

import evalhouse as eh
import evalhouse_deploy.embedded  # noqa: F401  Loaded once by the fork server, not in each process.

PATIENCE = 120


class OtherProcess:
    """`call(f, *args)` gives `f(house, *args)`. `start` and `finish` are its two halves. Leaving the block kills it."""

    def __init__(self, folder, prepare=None, *arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(folder, theirs, prepare, arguments))
        self.process.start()
        theirs.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.join()

    def start(self, function, *arguments):
        self._pipe.send((function, arguments))

    def has_finished(self, seconds=0):
        return self._pipe.poll(seconds)

    def finish(self):
        assert self.has_finished(PATIENCE), "The other process did not answer."
        value, error, trace = self._pipe.recv()
        if error:
            raise error from RuntimeError(trace)
        return value

    def call(self, function, *arguments):
        self.start(function, *arguments)
        return self.finish()

    def sql(self, *statements):
        return self.call(run_statements, *statements)


def run_statements(house, *statements):
    return [[tuple(row) for row in house.session.sql(each).collect()] for each in statements][-1]


def _serve(folder, pipe, prepare, preparation):
    if prepare:
        prepare(*preparation)
    house = None
    while True:
        function, arguments = pipe.recv()
        try:
            house = house or eh.connect(folder)
            pipe.send((function(house, *arguments), None, None))
        except (eh.EvalhouseError, KeyboardInterrupt) as error:
            copy = type(error)(getattr(error, "message", ""))
            pipe.send((None, copy, traceback.format_exc()))
        except Exception as error:
            pipe.send((None, RuntimeError(str(error)), traceback.format_exc()))
