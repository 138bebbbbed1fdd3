// The report as one page that needs nothing else. Its markup, style and scripts are in html/.
#pragma once

#include "collector/platform/output.h"
#include "collector/sink/report.h"

struct error *html_report_write(const struct report *report, struct output *output);
