// A library that takes memory for its caller.
// flags: -shared -fPIC -fno-builtin
#include <stdlib.h>
#include <string.h>

void *picture_open(size_t size)
{
	char *pixels = malloc(size);
	if (!pixels)
		abort();
	memset(pixels, 0x7f, size);
	pixels[0] = 0; // So that memset is no tail call.
	return pixels;
}

void picture_close(void *picture)
{
	free(picture);
}
