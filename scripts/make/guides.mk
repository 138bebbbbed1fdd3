# The README and the guides, followed from the archive alone and without hurry. CI follows all but
# the cluster's, briefly.
GUIDES_ENVIRONMENT = BRAID_ARCHIVE=$(abspath $(DIST_OUTPUT)/$(DIST_NAME).tar.gz)

.PHONY: test-guides test-cluster-guide test-dotnet7
test-guides: dist
	$(GUIDES_ENVIRONMENT) /usr/bin/python3 -m pytest --quiet tests/live/test_guides.py

# The test has no network, so all that it takes from one comes first.
test-cluster-guide: dist
	scripts/setup cluster
	for name in workload qemu guest-kernel; do scripts/artifact $$name >/dev/null || exit; done
	$(GUIDES_ENVIRONMENT) unshare --net /usr/bin/python3 tests/kubelet/guide.py

# The tests that take each runtime in turn, on the one that CI leaves out of them.
test-dotnet7: all
	BRAID_EVERY_CASE=1 /usr/bin/python3 -m pytest --quiet -k '7 or every_runtime' \
		tests/live/test_counters.py tests/live/test_names_managed.py tests/live/test_sessions.py \
		tests/live/test_stacks_managed.py tests/interop/test_gcdump.py
