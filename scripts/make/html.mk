# The report's page is embedded with .incbin, which the compiler's dependency files do not show.
$(addsuffix /collector/sink/html_report.o,$(addprefix $(BUILD)/,obj asan tsan)): \
	$(wildcard collector/sink/html/*)
