# The report's page is embedded with .incbin, which the compiler's dependency files do not show.
$(addsuffix /collector/output/html/page.o,$(addprefix $(BUILD)/,obj asan tsan)): \
	$(wildcard collector/output/html/report.* collector/output/html/*.js)
$(addsuffix /collector/output/heap/heap_page.o,$(addprefix $(BUILD)/,obj asan tsan fuzz/obj)): \
	$(wildcard collector/output/heap/heap.*) $(addprefix collector/output/html/,report.css common.js)
