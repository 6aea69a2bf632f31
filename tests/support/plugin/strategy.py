from isotune_runner.search.grid import Grid


class Backwards:
    def __init__(self, search):
        self._left = Grid(search.configurations).ask(1000)

    def ask(self, count, pending=()):
        return [self._left.pop() for _ in range(min(count, len(self._left)))]

    def tell(self, results):
        pass


make = Backwards
