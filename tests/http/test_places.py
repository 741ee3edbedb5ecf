from siltmq._http.admission.places import Places


def test_a_tenant_may_have_all_places_until_others_want_their_share():
    displaced = []
    places = Places(6, displaced.append)
    assert [places.take("loud", f"loud{n}") for n in range(7)] == [True] * 6 + [False]
    assert [places.take("quiet", f"quiet{n}") for n in range(4)] == [True] * 3 + [False]
    assert displaced == ["loud0", "loud1", "loud2"]
    assert not places.take("loud", "loud7")
    places.leave("loud0")
    assert not places.take("loud", "loud7")
    places.leave("quiet0")
    assert places.take("loud", "loud7")
