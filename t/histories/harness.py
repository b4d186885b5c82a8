"""What only the Perl side of the test can do: it has the proxy, and makes clusters."""
import sys

# How the link can be.  Under the last two, a statement that needs the cloud may fail.
LINKS = ("up", "slow", "flaky", "down")


def ask(request):
    print("request", request, flush=True)
    return sys.stdin.readline().strip()


class Link:
    def __init__(self):
        self.state = "up"

    @property
    def may_fail(self):
        return self.state in ("flaky", "down")

    def set(self, state):
        if state != self.state:
            ask(f"link {state}")
        self.state = state
