// The report as one page that needs nothing else. Its markup, style and scripts are in html/.
#pragma once

#include "collector/output/report.h"
#include "collector/platform/output/output.h"

struct error *html_report_write(const struct report *report, struct output *output);
