"""Runs `backscroll import` beside the bots, and runs it again if a fault interrupts it."""

_MAX_ATTEMPTS = 3


class Imports:
    def __init__(self, directory, bots, sql):
        self.directory, self._bots, self._sql = directory, bots, sql
        self._running = {}
        self.interrupted_count = 0

    @property
    def are_finished(self):
        return not self._running

    @property
    def are_writing(self):
        """Whether every running import has stored its first messages. A prune stores none, and is not waited for."""
        query = "SELECT FROM messages JOIN chat_aliases USING (chat) WHERE telegram_id = {} AND NOT live LIMIT 1"
        return all("--prune" in args or self._sql(query.format(id)) for id, (_, args, _) in self._running.items())

    def start(self, chat_id, path, *options):
        arguments = ("import", str(path), "--yes", "--no-wait", *options)
        self._running[chat_id] = self._bots.launch(arguments), arguments, 1

    def supervise(self):
        for chat_id, (process, arguments, attempt) in list(self._running.items()):
            if process.poll() == 0:
                del self._running[chat_id]
            elif process.returncode is not None:
                assert attempt < _MAX_ATTEMPTS, self._bots.read_log(process)
                self._running[chat_id] = self._bots.launch(arguments), arguments, attempt + 1
                self.interrupted_count += 1

    def kill(self):
        for process, *_ in self._running.values():
            process.kill()
            process.wait()
