// The frames and stacks of a profile, each kept once.
#include <xxhash.h>

#include "collector/analysis/profile/builder.h"
#include "collector/model/names.h"

#define MAX_KNOWN_ADDRESSES 262144

static char *title_of(const char *name, enum frame_kind kind)
{
	scoped_buffer struct buffer title = { 0 };
	if (kind == FRAME_MANAGED)
		method_append_title(&title, name);
	else if (kind == FRAME_MARKER)
		type_append_title(&title, name);
	else
		buffer_puts(&title, name);
	return must_strdup(buffer_text(&title));
}

static uint32_t intern_frame(struct builder *b, const char *name, const char *module,
			     enum frame_kind kind, bool named, const char *build_id)
{
	struct profile *profile = &b->profile;
	uint64_t key =
		XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(module, strlen(module)));
	if (build_id)
		key = XXH3_64bits_withSeed(build_id, strlen(build_id), key);
	uint32_t index;
	if (index_find(&b->frames, key, &index))
		return index;
	if (profile->frames.count == min_u64(PROFILE_MAX_FRAMES, profile->max_stacks / 4)) {
		profile->overflowed = true;
		return b->other_frame;
	}
	struct profile_frame *frame = array_add(&profile->frames);
	*frame = (struct profile_frame){ must_strdup(name),
					 must_strdup(module),
					 kind,
					 named,
					 .title = title_of(name, kind),
					 .build_id = copy_or_null(build_id) };
	if (kind != FRAME_MARKER) {
		frame->role =
			frame_role_of(name, module, kind == FRAME_MANAGED, kind == FRAME_KERNEL);
		frame->shown = frame_signs(name, module, frame->role);
	}
	return index_remember(&b->frames, key, profile->frames.count - 1);
}

uint32_t marker_frame(struct builder *b, const char *name)
{
	return intern_frame(b, name, "", FRAME_MARKER, true, NULL);
}

// Two builds of one method share a frame, which then has a file but no line.
static void note_source(struct profile_frame *frame, const char *source)
{
	if (!frame->source)
		frame->source = must_strdup(source);
	else if (strcmp(frame->source, source) != 0)
		*strchrnul(frame->source, ':') = 0;
}

static uint32_t frame_at(struct builder *b, struct process *process, uint64_t address)
{
	if (address == FRAME_CUT)
		return b->cut_frame;
	struct frame frame = model_resolve(b->trace->model, process, address);
	if (frame.function)
		address = frame.function->range.start;
	uint64_t key = frame.symbol
			       ? frame.symbol->serial
			       : XXH3_64bits_withSeed(&address, sizeof(address),
						      frame.mapping ? frame.mapping->serial : 0);
	uint32_t index;
	if (index_find(&b->known_code, key, &index))
		return index;
	if (b->known_code.count == MAX_KNOWN_ADDRESSES)
		map_clear(&b->known_code);
	b->name.size = 0;
	frame_append_name(&b->name, frame, address);
	enum frame_kind kind = frame.symbol && frame.symbol->module ? FRAME_MANAGED : FRAME_NATIVE;
	const struct mapping *file =
		b->profile.by_build && kind == FRAME_NATIVE ? frame.mapping : NULL;
	index = intern_frame(b, buffer_text(&b->name), frame_module(frame),
			     address >= KERNEL_START ? FRAME_KERNEL : kind, frame.symbol,
			     file ? file->build_id : NULL);
	struct profile_frame *entry = &b->profile.frames.items[index];
	if (file && entry->build_id && !entry->file_offset)
		entry->file_offset = (frame.symbol ? frame.symbol->range.start : address) -
				     file->range.start + file->file_offset;
	if (frame.symbol && frame.symbol->source && index != b->other_frame)
		note_source(entry, frame.symbol->source);
	return index_remember(&b->known_code, key, index);
}

static int interest_in(const struct profile_frame *frame)
{
	// A program's `main` is under all else, and says less than any managed frame.
	if (frame->kind != FRAME_MANAGED && frame->role == ROLE_APPLICATION)
		return 2 * ROLE_NATIVE + 2 - 1;
	return frame->named ? 2 * (int)frame->role : frame->role != ROLE_MARKER;
}

uint32_t stack_push(struct builder *b, uint32_t caller, uint32_t frame)
{
	struct profile *profile = &b->profile;
	uint32_t index;
	if (index_find(&b->stacks, index_pair(caller, frame), &index))
		return index;
	uint32_t site = caller ? profile->stacks.items[caller].site : frame;
	int interest = interest_in(&profile->frames.items[frame]);
	if (interest && interest >= interest_in(&profile->frames.items[site]))
		site = frame;
	*array_add(&profile->stacks) = (struct profile_stack){ caller, frame, site };
	return index_remember(&b->stacks, index_pair(caller, frame), profile->stacks.count - 1);
}

uint32_t stack_cut(struct builder *b, uint32_t innermost)
{
	b->profile.overflowed = true;
	return stack_push(b, stack_push(b, 0, b->cut_frame), innermost);
}

uint32_t stack_push_label(struct builder *b, uint32_t stack, const char *label)
{
	if (b->profile.without_labels)
		return stack;
	uint32_t frame = marker_frame(b, label);
	return profile_is_full(&b->profile) && !map_get(&b->stacks, index_pair(stack, frame))
		       ? stack_cut(b, frame)
		       : stack_push(b, stack, frame);
}

uint32_t stack_of(struct builder *b, struct process *process, const struct record *record,
		  struct stack_reading *reading)
{
	uint32_t count = (uint32_t)min_u64(record->frame_count, RECORD_MAX_FRAMES);
	if (!count)
		return stack_push(b, 0, b->no_stack_frame);
	uint32_t stack = count < record->frame_count ? stack_push(b, 0, b->cut_frame) : 0;
	bool cut = false;
	for (uint32_t index; count--;) {
		index = frame_at(b, process, record->frames[count]);
		const struct profile_frame *frame = &b->profile.frames.items[index];
		stack_reading_add(reading, frame->role, frame->shown);
		cut |= profile_is_full(&b->profile) &&
		       !map_get(&b->stacks, index_pair(stack, index));
		if (!cut)
			stack = stack_push(b, stack, index);
		else if (!count)
			stack = stack_cut(b, index);
	}
	return stack;
}

const char *frame_kind_name(enum frame_kind kind)
{
	static const char *const names[] = { "native", "managed", "kernel", "marker" };
	return names[kind];
}

size_t profile_stack_frames(const struct profile *profile, uint32_t stack,
			    uint32_t frames[PROFILE_MAX_DEPTH])
{
	size_t count = 0;
	for (; stack; stack = profile->stacks.items[stack].caller)
		frames[count++] = profile->stacks.items[stack].frame;
	return count;
}

void profile_frame_append(struct buffer *out, const struct profile_frame *frame)
{
	if (frame->named && *frame->module)
		buffer_printf(out, "%s!", frame->module);
	buffer_puts(out, frame->name);
}
