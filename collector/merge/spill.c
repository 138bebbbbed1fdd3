#include "collector/merge/spill.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/random.h>
#include <sys/statvfs.h>

#include "collector/base/memory.h"

#define BLOCK_SIZE (4 * KIB)
// The disk is shared with the services that we trace.
#define DISK_RESERVE (256 * MIB)
#define DISK_CHECK_INTERVAL 64

struct spill {
	int fd;
	uint64_t end, held, next_nonce;
	uint8_t key[16];
	EVP_CIPHER_CTX *cipher;
	struct buffer encrypted;
};

struct error *spill_create(const char *directory, struct spill **out)
{
	scoped_fd int fd = open(directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_from_errno(errno, "creating a temporary file in %s", directory);
	struct spill *spill = must_new(struct spill);
	spill->fd = take_fd(&fd);
	spill->cipher = must(EVP_CIPHER_CTX_new());
	if (getrandom(spill->key, sizeof(spill->key), 0) != sizeof(spill->key) ||
	    !EVP_EncryptInit_ex(spill->cipher, EVP_aes_128_ctr(), NULL, spill->key, NULL)) {
		spill_destroy(spill);
		return error_new("no key could be made for a temporary file");
	}
	*out = spill;
	return NULL;
}

void spill_destroy(struct spill *spill)
{
	if (!spill)
		return;
	close_fd(&spill->fd);
	EVP_CIPHER_CTX_free(spill->cipher);
	buffer_deinit(&spill->encrypted);
	free(spill);
}

// Counter mode is its own inverse.
static struct error *apply_cipher(struct spill *spill, uint64_t nonce, const uint8_t *in,
				  uint8_t *out, size_t size)
{
	uint8_t counter[16] = { 0 };
	memcpy(counter, &nonce, sizeof(nonce));
	int written;
	if (!EVP_EncryptInit_ex(spill->cipher, NULL, NULL, NULL, counter) ||
	    !EVP_EncryptUpdate(spill->cipher, out, &written, in, (int)size))
		return error_new("encrypting a temporary file failed");
	return NULL;
}

static size_t whole_blocks(size_t size)
{
	return (size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
}

static bool disk_is_nearly_full(const struct spill *spill)
{
	struct statvfs disk;
	return fstatvfs(spill->fd, &disk) == 0 && disk.f_blocks &&
	       disk.f_bavail * disk.f_frsize < DISK_RESERVE;
}

struct error *spill_write(struct spill *spill, const uint8_t *data, size_t size,
			  struct spill_place *place)
{
	if (spill->next_nonce % DISK_CHECK_INTERVAL == 0 && disk_is_nearly_full(spill))
		return error_from_errno(ENOSPC, "writing a temporary file");
	uint8_t *encrypted = must(buffer_reserve(&spill->encrypted, size));
	*place = (struct spill_place){ spill->end, spill->next_nonce++ };
	TRY(apply_cipher(spill, place->nonce, data, encrypted, size));
	ssize_t written = pwrite(spill->fd, encrypted, size, (off_t)spill->end);
	if (written != (ssize_t)size)
		return error_from_errno(written < 0 ? errno : ENOSPC, "writing a temporary file");
	spill->end += whole_blocks(size);
	spill->held++;
	return NULL;
}

struct error *spill_take(struct spill *spill, struct spill_place place, uint8_t *data, size_t size)
{
	ssize_t got = pread(spill->fd, data, size, (off_t)place.offset);
	int code = got < 0 ? errno : EIO;
	// Where holes are not supported, the room comes back once the file is empty.
	(void)fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)place.offset,
			(off_t)whole_blocks(size));
	if (!--spill->held && ftruncate(spill->fd, 0) == 0)
		spill->end = 0;
	if (got != (ssize_t)size)
		return error_from_errno(code, "reading a temporary file");
	return apply_cipher(spill, place.nonce, data, data, size);
}
