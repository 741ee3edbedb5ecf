import random
from dataclasses import dataclass

import pytest

from siltmq._kernels.pages import PAGE_BYTES, Pages

SHARES = 0.5, 0.125, 0.125, 0.25
PROVING_MS = 1000
LOTS = 1 << 50


@dataclass
class Page:
    key: tuple
    data: bytes
    owner: int
    rank: int
    first_use_ms: int | None = None
    is_marked: bool = False

    @property
    def tenant(self):
        return self.owner // 2


class Model:
    def __init__(self, capacity):
        self.capacity = capacity
        self.pages = {}  # in order of arrival
        self.ranks = [[], [], [], []]
        self.marks_met = self.marks_lost = 0

    def remove(self, page, *, evicted=False):
        self.marks_lost += evicted and page.is_marked
        del self.pages[page.key]
        self.ranks[page.rank].remove(page)

    def owned_by(self, owner):
        return [page for page in self.pages.values() if page.owner == owner]

    def shrink(self, owner, count):
        while len(owned := self.owned_by(owner)) > count:
            self.remove(owned[0], evicted=True)

    def shrink_tenant(self, tenant, count):
        while len(owned := [page for page in self.pages.values() if page.tenant == tenant]) > count:
            self.remove(owned[0], evicted=True)

    def store(self, page):
        if page.key in self.pages:
            self.remove(self.pages[page.key])
        if len(self.pages) == self.capacity:
            over = [
                pages
                for rank, pages in enumerate(self.ranks)
                if len(pages) + (rank == page.rank) > int(self.capacity * SHARES[rank])
            ]
            self.remove(next(filter(None, over + self.ranks))[0], evicted=True)
        self.pages[page.key] = page
        self.ranks[page.rank].append(page)
        return page

    def put(self, file, number, data, owner, limit, share):
        for start in range(0, len(data), PAGE_BYTES)[: min(limit, share, self.capacity)]:
            if limit < self.capacity:
                self.shrink(owner, limit - 1)
            if share < self.capacity:
                self.shrink_tenant(owner // 2, share - 1)
            key = file, number + start // PAGE_BYTES
            self.store(Page(key, data[start : start + PAGE_BYTES], owner, 0))

    def use(self, page, now_ms):
        self.marks_met += page.is_marked
        page.is_marked = False
        if page.first_use_ms is None:
            page.first_use_ms = now_ms
        elif page.rank >= 2 or now_ms - page.first_use_ms >= PROVING_MS:
            self.ranks[page.rank].remove(page)
            page.rank |= 2
            self.ranks[page.rank].append(page)
        return page.data

    def read(self, file, offset, size, now_ms):
        found = b""
        while len(found) < size:
            number, start = divmod(offset + len(found), PAGE_BYTES)
            page = self.pages.get((file, number))
            if not page or len(page.data) <= start:
                break
            found += self.use(page, now_ms)[start:]
        return found[:size]


@pytest.mark.parametrize("capacity", [0, 1, 3, 16, 140])
def test_the_pool_holds_what_a_model_holds(capacity):
    rng, model, now_ms = random.Random(capacity), Model(capacity), 0
    pages = Pages(capacity * PAGE_BYTES + PAGE_BYTES - 1, SHARES, PROVING_MS)
    noise, reach = rng.randbytes(6 * PAGE_BYTES), capacity // 2 + 2
    for _ in range(4000):
        file, number, owner = rng.randrange(3), rng.randrange(reach), rng.randrange(4)
        now_ms, dice = now_ms + rng.choice((0, 1, 300)), rng.random()
        limit = rng.choice((0, 2, capacity // 2)) if owner == 3 else capacity
        share = rng.choice((0, 3, capacity // 2, capacity)) if owner // 2 else capacity
        if dice < 0.3:
            size = rng.choice((PAGE_BYTES, 3 * PAGE_BYTES, rng.randrange(1, 4 * PAGE_BYTES)))
            data = noise[rng.randrange(PAGE_BYTES) :][:size]
            account = owner, limit * PAGE_BYTES, owner // 2, share * PAGE_BYTES
            pages.put(file, number * PAGE_BYTES, data, *account)
            model.put(file, number, data, owner, limit, share)
        elif dice < 0.6:
            offset, size = rng.randrange(reach * PAGE_BYTES), rng.randrange(3 * PAGE_BYTES)
            buffer, expected = bytearray(size), model.read(file, offset, size, now_ms)
            assert pages.held_until(file, offset, offset + size) == offset + len(expected)
            assert buffer[: pages.copy(file, offset, memoryview(buffer), now_ms)] == expected
        elif dice < 0.7:
            block = rng.randbytes(56)
            assert pages.put_block(9, number, block, now_ms) == bool(capacity)
            if capacity:
                model.use(model.store(Page((9, number), block, 0, 1)), now_ms)
        elif dice < 0.9:
            page = model.pages.get((9, number))
            assert pages.block(9, number, now_ms) == (page and model.use(page, now_ms))
        elif dice < 0.92:
            pages.drop(file, number * PAGE_BYTES + 1, (number + 1) * PAGE_BYTES + 1)
            for key in model.pages.keys() & {(file, number), (file, number + 1)}:
                model.remove(model.pages[key])
        elif dice < 0.99:
            pages.mark(file, number * PAGE_BYTES)
            if page := model.pages.get((file, number)):
                page.is_marked = True
        elif dice < 0.995:
            pages.shrink(owner, 2 * PAGE_BYTES)
            model.shrink(owner, 2)
            pages.shrink_tenant(1, 3 * PAGE_BYTES)
            model.shrink_tenant(1, 3)
        else:
            pages.forget(file)
            for page in [page for page in model.pages.values() if page.key[0] == file]:
                model.remove(page)
        sizes = [len(rank) * PAGE_BYTES for rank in model.ranks]
        assert (pages.data_bytes, pages.index_bytes) == (sum(sizes[::2]), sum(sizes[1::2]))
        assert pages.held_by(owner) == len(model.owned_by(owner)) * PAGE_BYTES
        assert pages.held_by_tenant(1) == pages.held_by(2) + pages.held_by(3)
        assert set(pages.owners()) == {page.owner for page in model.pages.values()}
        assert (pages.marks_met, pages.marks_lost) == (model.marks_met, model.marks_lost)


def test_a_scan_leaves_what_is_used_again_and_again():
    pages, buffer = Pages(64 * PAGE_BYTES, SHARES, PROVING_MS), memoryview(bytearray(100))
    pages.put(1, 0, bytes(8 * PAGE_BYTES), 1, LOTS)
    for number in range(16):
        pages.put_block(2, number, b"busy", 0)
        assert pages.block(2, number, 1000)
    for now_ms in (0, 1000):
        assert pages.copy(1, 0, memoryview(bytearray(8 * PAGE_BYTES)), now_ms)
    for number in range(1000):
        pages.put(3, number * PAGE_BYTES, bytes(PAGE_BYTES), 3, LOTS)
        pages.put_block(4, number, b"passing", 2000 + number)
        for _ in range(5):
            assert pages.copy(3, number * PAGE_BYTES, buffer, 2000 + number)
            assert pages.block(4, number, 2000 + number)
    assert [pages.block(2, number, 4000) for number in range(16)] == [b"busy"] * 16
    assert pages.held_by(1) == 8 * PAGE_BYTES


def test_a_part_of_a_page_counts_as_missing_until_it_is_read_again():
    pages = Pages(LOTS, SHARES, PROVING_MS)
    pages.put(1, PAGE_BYTES, b"part", 1, LOTS)
    pages.put(1, 3 * PAGE_BYTES, bytes(PAGE_BYTES), 1, LOTS)
    assert pages.missing_until(1, 5, 9 * PAGE_BYTES) == 3 * PAGE_BYTES
    assert pages.missing_until(1, 5, 7) == 7


def test_what_does_not_fit_a_page_is_refused():
    pages = Pages(LOTS, SHARES, PROVING_MS)
    assert not pages.put_block(1, 0, bytes(PAGE_BYTES + 1), 0)
    with pytest.raises(ValueError, match="start of a page"):
        pages.put(1, 1, b"x", 1, LOTS)
    with pytest.raises(TypeError, match="read-only"):
        pages.copy(1, 0, memoryview(b"x"), 0)
