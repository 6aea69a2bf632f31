from isotune.controller.cache import Cache
from isotune.controller.objects import Pod, Watched

RUN = Watched("run", "run", "space", 1, "run")


def body(uid, version=1, namespace="space"):
    names = {"uid": uid, "name": uid, "namespace": namespace}
    labels = {"isotune.dev/run-uid": "run"}
    return {"metadata": names | {"resourceVersion": str(version), "labels": labels}}


def test_late_news_never_undoes_later_news():
    changes = []
    cache = Cache(Pod.parse, changes.append)
    cache.put(body("a", 10))
    cache.put(body("a", 9))
    assert (cache.get("a").version, changes) == (10, ["run"])
    cache.remove("a")
    cache.put(body("a", 10))
    assert cache.of(RUN) == []


def test_a_label_copied_into_another_namespace_counts_for_nothing():
    cache = Cache(Pod.parse, lambda _: None)
    cache.put(body("a", namespace="elsewhere"))
    assert cache.of(RUN) == []


async def test_a_list_drops_what_has_gone_but_not_what_came_meanwhile():
    cache = Cache(Pod.parse, lambda _: None)
    cache.put(body("gone"))

    async def listing():
        yield body("listed")
        cache.put(body("new"))

    await cache.refresh(listing())
    assert [pod.uid for pod in cache.of(RUN)] == ["listed", "new"]
