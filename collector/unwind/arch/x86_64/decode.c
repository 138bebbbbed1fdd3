#include "collector/unwind/arch/x86_64/decode.h"

// What follows each opcode, 16 to a row:
//   .  nothing     m  ModRM            M  ModRM and imm8      Z  ModRM and imm16/32
//   b  imm8        w  imm16            d  imm32               z  imm16/32
//   v  imm16/32/64 a  an address       e  imm16 and imm8      t  ModRM; an immediate if TEST
//   p  a prefix    !  invalid, or an escape to another map
static const char one_byte_forms[] = "mmmmbz!!mmmmbz!!"
				     "mmmmbz!!mmmmbz!!"
				     "mmmmbzp!mmmmbzp!"
				     "mmmmbzp!mmmmbzp!"
				     "pppppppppppppppp"
				     "................"
				     "!!!mppppzZbM...."
				     "bbbbbbbbbbbbbbbb"
				     "MZ!Mmmmmmmmmmmmm"
				     "..........!....."
				     "aaaa....bz......"
				     "bbbbbbbbvvvvvvvv"
				     "MMw.!!MZe.w..b!."
				     "mmmm!!!.mmmmmmmm"
				     "bbbbbbbbdd!b...."
				     "p.pp..tt......mm";
static const char two_byte_forms[] = "mmmm!.....!.!m.M"
				     "mmmmmmmmmmmmmmmm"
				     "mmmm!!!!mmmmmmmm"
				     "......!.!!!!!!!!"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "MMMMmmm.mmmmmmmm"
				     "dddddddddddddddd"
				     "mmmmmmmmmmmmmmmm"
				     "...mMm!!...mMmmm"
				     "mmmmmmmmmmMmmmmm"
				     "mmMmMMMm........"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm";

enum {
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8
};

struct prefixes {
	uint8_t rex;
	bool short_operand, short_address;
};

// Returns the first byte that is no prefix.
static uint8_t read_prefixes(struct cursor *c, struct prefixes *prefixes)
{
	uint8_t byte;
	while (one_byte_forms[byte = cursor_u8(c)] == 'p') {
		prefixes->rex = (byte & 0xf0) == 0x40 ? byte : 0;
		prefixes->short_operand |= byte == 0x66;
		prefixes->short_address |= byte == 0x67;
	}
	return byte;
}

static unsigned read_vector_map(struct cursor *c, uint8_t escape)
{
	uint8_t payload = cursor_u8(c);
	if (escape == 0xc5)
		return 1;
	cursor_take(c, escape == 0xc4 ? 1 : 2);
	return payload & (escape == 0xc4 ? 0x1f : 0x07);
}

static uint16_t read_opcode(struct cursor *c, uint8_t first, bool *vector)
{
	*vector = first == 0xc4 || first == 0xc5 || first == 0x62;
	if (*vector) {
		unsigned map = read_vector_map(c, first);
		c->failed |= !map;
		return map << 8 | cursor_u8(c);
	}
	if (first != 0x0f)
		return first;
	uint8_t second = cursor_u8(c);
	if (second == 0x38 || second == 0x3a)
		return (second == 0x38 ? 0x200 : 0x300) | cursor_u8(c);
	return 0x100 | second;
}

static char form_of(uint16_t opcode)
{
	static const char later_maps[] = "!!mM!mm";
	if (opcode < 0x100)
		return one_byte_forms[opcode];
	if (opcode < 0x200)
		return two_byte_forms[opcode & 0xff];
	return opcode >> 8 < (int)strlen(later_maps) ? later_maps[opcode >> 8] : (char)'!';
}

static int64_t read_signed(struct cursor *c, size_t size)
{
	switch (size) {
	case 0:
		return 0;
	case 1:
		return (int8_t)cursor_u8(c);
	case 2:
		return (int16_t)cursor_le16(c);
	case 4:
		return (int32_t)cursor_le32(c);
	case 8:
		return (int64_t)cursor_le64(c);
	default:
		cursor_take(c, size);
		return 0;
	}
}

static void read_modrm(struct cursor *c, uint8_t rex, struct x86_instruction *out)
{
	uint8_t modrm = cursor_u8(c), mode = modrm >> 6, base = modrm & 7;
	out->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
	out->direct = mode == 3;
	bool has_sib = !out->direct && base == 4;
	if (has_sib) {
		uint8_t sib = cursor_u8(c);
		base = sib & 7;
		out->indexed = (sib >> 3 & 7) != 4 || (rex & REX_X);
	}
	out->base = base | (rex & REX_B ? 8 : 0);
	if (mode == 0 && base == 5) {
		out->base = has_sib ? X86_NONE : X86_RIP;
		out->displacement = (int32_t)read_signed(c, 4);
	} else if (mode == 1 || mode == 2) {
		out->displacement = (int32_t)read_signed(c, mode == 1 ? 1 : 4);
	}
}

static size_t immediate_size(char form, const struct prefixes *prefixes,
			     const struct x86_instruction *instruction)
{
	size_t operand = prefixes->short_operand && !instruction->wide ? 2 : 4;
	switch (form) {
	case 'b':
	case 'M':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return instruction->wide ? 8 : operand;
	case 'a':
		return prefixes->short_address ? 4 : 8;
	case 't':
		if ((instruction->reg & 7) > 1)
			return 0;
		return instruction->opcode == 0xf6 ? 1 : operand;
	default:
		return 0;
	}
}

bool x86_decode(struct span code, struct x86_instruction *instruction)
{
	struct cursor c = cursor_of(code.data, min_u64(code.size, X86_MAX_LENGTH));
	struct prefixes prefixes = { 0 };
	*instruction = (struct x86_instruction){ .base = X86_NONE };
	instruction->opcode = read_opcode(&c, read_prefixes(&c, &prefixes), &instruction->vector);
	instruction->wide = prefixes.rex & REX_W;
	instruction->reg = (instruction->opcode & 7) | (prefixes.rex & REX_B ? 8 : 0);

	char form = form_of(instruction->opcode);
	if (form == 'm' || form == 'M' || form == 'Z' || form == 't')
		read_modrm(&c, prefixes.rex, instruction);
	instruction->immediate = read_signed(&c, immediate_size(form, &prefixes, instruction));
	instruction->length = (uint8_t)c.offset;
	return form != '!' && !c.failed;
}
