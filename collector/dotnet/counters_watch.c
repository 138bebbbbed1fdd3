#include "collector/dotnet/counters.h"
#include "collector/dotnet/providers.h"
#include "collector/dotnet/session.h"
#include "collector/platform/clock.h"

#define EXCHANGE_TIMEOUT_NS (10 * NS_PER_S)
#define CANCEL_CHECK_NS (100 * NS_PER_MS)

static struct error *open_session(struct ipc_endpoint *endpoint,
				  const struct counter_selection *selection,
				  struct schemas *schemas, struct session **out)
{
	scoped(providers_deinit) struct provider_list providers = { 0 };
	counter_selection_providers(selection, &providers);
	struct session_options options = { .providers = &providers, .use = BUFFER_COUNTERS };
	return session_open(endpoint, &options, schemas, clock_now_ns() + EXCHANGE_TIMEOUT_NS, out);
}

struct error *counters_watch(struct ipc_endpoint *endpoint,
			     const struct counter_selection *selection, uint64_t duration_ns,
			     const _Atomic bool *cancel, counter_handler *handle, void *context)
{
	struct schemas *schemas = schemas_create();
	struct session *session = NULL;
	struct error *err = open_session(endpoint, selection, schemas, &session);
	uint64_t now_ns = clock_now_ns(), end_ns = duration_ns ? now_ns + duration_ns : UINT64_MAX;
	while (!err && !session_ended(session) && now_ns < end_ns && !(cancel && *cancel)) {
		const struct record *record = NULL;
		err = session_next(session, min_u64(end_ns, now_ns + CANCEL_CHECK_NS), &record);
		if (record)
			counters_decode(selection, record, handle, context);
		now_ns = clock_now_ns();
	}
	if (session)
		error_free(session_finish(session, clock_now_ns() + IPC_PATIENCE_NS));
	session_close(session);
	schemas_destroy(schemas);
	if (!err || err->kind != ERROR_DAMAGED)
		return err;
	error_free(err); // The process was killed.
	return NULL;
}
