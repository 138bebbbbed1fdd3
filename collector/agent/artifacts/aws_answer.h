// What S3 and the Security Token Service answer, in XML. These do no I/O.
#pragma once

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

// Its strings are its own. All zeros is none.
struct aws_keys {
	char *id, *secret;
	char *session_token; // Or NULL.
	uint64_t expires_unix_ns; // 0 if unknown.
};

void aws_keys_deinit(struct aws_keys *keys); // Leaves all zeros.

// From the answer to AssumeRoleWithWebIdentity.
struct error *aws_answer_keys(const char *answer, struct aws_keys *keys);
// Only the code and the message of a refusal, since the rest may repeat a token. NULL if it has no
// code.
struct error *aws_answer_error(long status, const char *answer);
// Whether a refusal is for the keys, and so would meet any other file too.
bool aws_answer_blames_keys(long status, const char *answer);
