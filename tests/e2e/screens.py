"""A program in a real terminal: a tmux server of the test's own."""

import shlex

from harness import run, until


class Screen:
    """After the program it prints its exit status, and whether the modes are as they were."""

    def __init__(self, folder, command, env, columns=100, height=24):
        self.argv = ("tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux.sock")
        script = (
            f"before=$(stty -g); {shlex.join(map(str, command))}; status=$?; "
            '[ "$before" = "$(stty -g)" ] && echo "modes kept, exit $status"; read -r _'
        )
        size = ("-x", columns, "-y", height)
        run(*self.argv, "new-session", "-d", *size, "sh", "-c", script, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *words):
        return run(*self.argv, *words).stdout

    def text(self):
        return self.tmux("capture-pane", "-p")

    def await_text(self, part):
        try:
            return until(lambda: part in (text := self.text()) and text, repr(part))
        finally:
            print(self.text())

    def is_restored(self):
        return (
            self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1\n"
        )
