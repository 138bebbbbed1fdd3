// Where the time on a CPU went, and what threads waited for.
#include "collector/model/names.h"
#include "collector/output/text/internal.h"

#define USUAL_METHODS 10
#define USUAL_FUNCTIONS 8
#define USUAL_MODULES 5
#define USUAL_CALLEES 3
#define USUAL_SITES 3
#define USUAL_THREADS 4
#define USUAL_WAKERS 3
#define BAR_WIDTH 30
#define NAME_COLUMN 19

static double per_duration(const struct sheet *sheet, uint64_t ns)
{
	return (double)ns / (double)(sheet->profile->observed_ns ?: 1);
}

static void print_activities(const struct sheet *sheet, const struct selection *all, uint64_t whole)
{
	scoped_ranking struct ranking parts = selection_rank(sheet->profile, all, BY_ACTIVITY);
	size_t room = min_u64(BAR_WIDTH, sub_or_zero(sheet->terminal.width, NAME_COLUMN + 17));
	array_for_each(part, &parts) {
		size_t length = (size_t)((double)room * (double)part->total / (double)whole + 0.5);
		fprintf(sheet->terminal.out, "%s%-*s%.*s\n",
			share_text(sheet->profile->measures.items[all->measure], part->total, whole)
				.text,
			length ? 17 : 0, activities[part->index].title, (int)length,
			"##############################");
	}
}

// Overloads read the same.
static void merge_namesakes(const struct profile *profile, struct ranking *ranking)
{
	array_for_each(row, ranking) {
		struct short_text title = frame_title(profile, row->index);
		struct ranked *first =
			array_find(other, ranking,
				   !strcmp(frame_title(profile, other->index).text, title.text));
		if (first != row) {
			first->total += row->total;
			row->total = 0;
		}
	}
	ranking_sort(ranking);
}

static void print_callees(const struct sheet *sheet, struct selection under, uint64_t whole)
{
	const struct measure *measure = sheet->profile->measures.items[under.measure];
	scoped_ranking struct ranking callees = selection_rank(sheet->profile, &under, BY_CALLEE);
	array_keep(callee, &callees, callee->index != under.site && callee->total >= whole / 100);
	merge_namesakes(sheet->profile, &callees);
	ranking_limit(&callees, sheet->report->options->by ? 2 * USUAL_CALLEES : USUAL_CALLEES);
	array_for_each(callee, &callees)
		sheet_frame(
			sheet,
			text_format("%s  ", share_text(measure, callee->total, whole).text).text,
			callee->index);
}

// Returns the time under them.
static uint64_t print_own_methods(const struct sheet *sheet, struct selection all, uint64_t whole)
{
	const struct profile *profile = sheet->profile;
	scoped_ranking struct ranking sites = selection_rank(profile, &all, BY_SITE);
	array_keep(site, &sites, profile->frames.items[site->index].role == ROLE_APPLICATION);
	uint64_t own_ns = 0;
	array_for_each(site, &sites)
		own_ns += site->total;
	if (!sites.count)
		return 0;
	sheet_say(sheet, "\nThe application's methods, with the other code that they call: %u%%",
		  percent_of(own_ns, whole));
	size_t more = sheet_trim(sheet, &sites, USUAL_METHODS, whole);
	array_for_each(site, &sites) {
		sheet_frame(
			sheet,
			share_text(profile->measures.items[all.measure], site->total, whole).text,
			site->index);
		all.site = site->index;
		print_callees(sheet, all, whole);
	}
	sheet_more(sheet, NAME_COLUMN, more, "method");
	return own_ns;
}

static void print_modules(const struct sheet *sheet, unsigned which, uint64_t whole)
{
	scoped_ranking struct ranking modules = rank_modules(sheet->profile, which);
	array_for_each(module, &modules)
		module->total = module->self;
	sheet_trim(sheet, &modules, USUAL_MODULES, whole);
	sheet_say(sheet, "\nModules, by their own time");
	array_for_each(row, &modules) {
		const char *module = sheet->profile->frames.items[row->index].module;
		terminal_row(
			&sheet->terminal,
			share_text(sheet->profile->measures.items[which], row->self, whole).text,
			*module ? module : "[unknown]", NULL);
	}
}

static void print_functions(const struct sheet *sheet, const struct selection *all, uint64_t whole)
{
	bool by_total = sheet->report->options->by_total;
	scoped_ranking struct ranking functions =
		by_total ? rank_methods(sheet->profile, all->measure, true)
			 : selection_rank(sheet->profile, all, BY_LEAF);
	sheet_trim(sheet, &functions, USUAL_FUNCTIONS, whole);
	sheet_say(sheet, "\nAll functions, %s",
		  by_total ? "with what they call" : "by their own time");
	array_for_each(row, &functions)
		sheet_frame(
			sheet,
			share_text(sheet->profile->measures.items[all->measure], row->total, whole)
				.text,
			row->index);
}

static void hint_at_symbols(const struct sheet *sheet, const struct selection *all, uint64_t whole)
{
	uint64_t nameless_ns = 0;
	for_each_selected(weight, sheet->profile, all) {
		const struct profile_frame *leaf =
			&sheet->profile->frames
				 .items[sheet->profile->stacks.items[weight->stack].frame];
		nameless_ns += leaf->role == ROLE_RUNTIME && !leaf->named && *leaf->module != '['
				       ? weight->value
				       : 0;
	}
	if (nameless_ns >= whole / 5)
		sheet_say(sheet,
			  "\nThe runtime's own code, %u%%, has no symbols here. " SYMBOLS_HINT,
			  percent_of(nameless_ns, whole));
}

void print_running(const struct sheet *sheet, unsigned which)
{
	const struct measure *measure = sheet->profile->measures.items[which];
	struct selection all = selection_of(which, PROFILE_NONE);
	uint64_t whole = sheet->profile->values[which];
	sheet_say(sheet, "\n%s: %s, or %.2f %s, in %s", measure->title, text_duration(whole).text,
		  per_duration(sheet, whole), measure->stands_in ? "threads" : "CPUs",
		  text_counted(sheet->profile->counts[which], measure->noun).text);
	// Tables of a handful of samples would only be noise.
	const struct report_options *options = sheet->report->options;
	if (per_duration(sheet, whole) < 0.01 && sheet->profile->counts[which] < 100 &&
	    !options->by && !options->top)
		return;
	print_activities(sheet, &all, whole);
	uint64_t own_ns = print_own_methods(sheet, all, whole);
	print_functions(sheet, &all, whole);
	if (own_ns < whole / 2 || options->by)
		print_modules(sheet, which, whole);
	hint_at_symbols(sheet, &all, whole);
	if (options->by)
		print_stacks(sheet, all);
}

static struct short_text thread_label(const struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	return text_format("%u/%u %s", profile->processes.items[thread->process].pid, thread->tid,
			   thread->name);
}

static void print_wakers(const struct sheet *sheet, const struct selection *waits, uint64_t whole)
{
	const struct profile *profile = sheet->profile;
	scoped_ranking struct ranking threads = selection_rank(profile, waits, BY_THREAD);
	scoped_ranking struct ranking wakeups = rank_wakeups(profile);
	size_t more = sheet_trim(sheet, &threads, USUAL_THREADS, whole);
	sheet_say(sheet, "\nThreads, and who ended their waits, idle ones too");
	array_for_each(row, &threads) {
		terminal_row(
			&sheet->terminal,
			share_text(profile->measures.items[waits->measure], row->total, whole).text,
			thread_label(profile, row->index).text, NULL);
		struct ranking wakers = wakeups_of(profile, &wakeups, row->index);
		ranking_limit(&wakers, USUAL_WAKERS);
		array_for_each(waker, &wakers) {
			const struct profile_wakeup *wakeup = &profile->wakeups.items[waker->index];
			terminal_row(
				&sheet->terminal,
				text_format("%10s%11s", text_duration(wakeup->ns).text, "").text,
				wakeup->waker == PROFILE_NO_WAKER
					? "a timer, an interrupt or an untraced thread"
					: thread_label(profile, wakeup->waker).text,
				text_counted(wakeup->count, "wait").text);
		}
	}
	sheet_more(sheet, NAME_COLUMN, more, "thread");
}

static void print_kind_of_wait(const struct sheet *sheet, struct selection waits,
			       const struct ranked *kind, uint64_t whole)
{
	const struct profile *profile = sheet->profile;
	const struct measure *measure = profile->measures.items[waits.measure];
	waits.activities = BIT(kind->index);
	waits.unfinished = true;
	uint64_t open = selection_total(profile, &waits).count;
	waits.unfinished = false;
	terminal_row(
		&sheet->terminal, share_text(measure, kind->total, whole).text,
		activities[kind->index].title,
		open ? text_format("(%s still waiting)", text_counted(open, "thread").text).text
		     : NULL);
	// Where a thread was when it lost its CPU, or a GC began, says nothing of why.
	if (kind->index == WAIT_FOR_CPU || kind->index == WAIT_FOR_GC)
		return;
	scoped_ranking struct ranking sites = selection_rank(profile, &waits, BY_SITE);
	array_keep(site, &sites,
		   profile->frames.items[site->index].role != ROLE_MARKER &&
			   site->total >= whole / 200);
	sheet_trim(sheet, &sites, USUAL_SITES, whole);
	array_for_each(site, &sites)
		sheet_frame(sheet,
			    text_format("%s  ", share_text(measure, site->total, whole).text).text,
			    site->index);
}

void print_waits(const struct sheet *sheet, unsigned which)
{
	const struct profile *profile = sheet->profile;
	const struct measure *measure = profile->measures.items[which];
	struct selection waits = selection_of(which, PROFILE_NONE);
	waits.activities = BIT(WAIT_UNKNOWN);
	uint64_t unknown_ns = selection_total(profile, &waits).value;
	waits.activities = BLOCKING_WAITS | BIT(WAIT_FOR_CPU) | BIT(WAIT_FOR_GC);
	uint64_t whole = selection_total(profile, &waits).value;
	sheet_say(sheet, "\n%s: %s, or %.2f threads, without idle ones",
		  measure->waits ? "Waits" : measure->title, text_duration(whole).text,
		  per_duration(sheet, whole));
	if (per_duration(sheet, whole) < 0.01 && !sheet->report->options->by)
		return;
	scoped_ranking struct ranking kinds = selection_rank(profile, &waits, BY_ACTIVITY);
	array_keep(kind, &kinds, kind->total >= whole / 200);
	array_for_each(kind, &kinds)
		print_kind_of_wait(sheet, waits, kind, whole);
	if (unknown_ns >= whole / 10 && per_duration(sheet, unknown_ns) >= 0.1)
		sheet_say(
			sheet,
			"Another %s, idle or not, has no stacks; --profile +thread-time takes them "
			"for all waits from --min-wait up.",
			text_duration(unknown_ns).text);
	if (!sheet->report->options->by || !whole)
		return;
	if (measure->waits)
		print_wakers(sheet, &waits, whole);
	print_stacks(sheet, waits);
}
