// One round of the short sessions that sample a kind of event. On the runtime's thread.
#pragma once

#include "collector/source/dotnet/internal.h"

// What one kind is to be like, as of one look under the lock.
struct wish {
	enum detail_subject subject;
	enum detail_level level;
	uint64_t period_ns;
	struct provider_list providers; // Empty if nobody asks for the kind.
	bool due;
};

// A session for the kind alone. `like` says what its claim is to be.
struct error *turn_start_session(struct runtime *runtime, const struct wish *wish, bool stacks,
				 struct claim like, uint64_t *claim);
uint64_t turn_release(struct runtime *runtime, uint64_t claim); // Returns when the claim ended.

// While it is open the merge stands still, so what is then declared is not late.
struct merger_input *turn_hold_merge(struct runtime *runtime);
void turn_declare(struct runtime *runtime, struct merger_input *input, uint64_t time_ns,
		  enum detail_subject subject, uint64_t weight);

void turns_begin(struct runtime *runtime, enum detail_subject subject, uint64_t now_ns);
// Takes a tenth of a second. The next one comes after `wait_ns`.
struct error *turn_take(struct runtime *runtime, const struct wish *wish, uint64_t wait_ns);
