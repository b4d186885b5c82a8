/*
 * files.c
 *		fd.c as plain system calls, for a process that is alone with its files.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "storage/fd.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

static uint32 wait_event;
uint32 *my_wait_event_info = &wait_event;

int
OpenTransientFile(const char *fileName, int fileFlags)
{
	return open(fileName, fileFlags, S_IRUSR | S_IWUSR);
}

int
CloseTransientFile(int fd)
{
	return close(fd);
}

File
PathNameOpenFile(const char *fileName, int fileFlags)
{
	return OpenTransientFile(fileName, fileFlags);
}

void
FileClose(File file)
{
	close(file);
}

off_t
FileSize(File file)
{
	return lseek(file, 0, SEEK_END);
}

/* Each version of PostgreSQL has one of these, and not always with the same types. */
extern int shim_read(File file, void *buffer, int amount, off_t offset) __asm__("FileRead");
extern ssize_t shim_read_vector(File file, const struct iovec *iov, int count,
								off_t offset) __asm__("FileReadV");

int
shim_read(File file, void *buffer, int amount, off_t offset)
{
	return (int) pread(file, buffer, amount, offset);
}

ssize_t
shim_read_vector(File file, const struct iovec *iov, int count, off_t offset)
{
	return preadv(file, iov, count, offset);
}

int
fsync_fname_ext(const char *fname, bool isdir, bool ignore_perm, int elevel)
{
	return 0;
}

int
MakePGDirectory(const char *directoryName)
{
	return mkdir(directoryName, S_IRWXU);
}

DIR *
AllocateDir(const char *dirname)
{
	return opendir(dirname);
}

struct dirent *
ReadDir(DIR *dir, const char *dirname)
{
	return readdir(dir);
}

int
FreeDir(DIR *dir)
{
	return closedir(dir);
}

bool
rmtree(const char *path, bool rmtopdir)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;

	if (directory == NULL)
		return unlink(path) == 0;
	while ((entry = readdir(directory)) != NULL)
		if (entry->d_name[0] != '.')
			rmtree(psprintf("%s/%s", path, entry->d_name), true);
	closedir(directory);
	return !rmtopdir || rmdir(path) == 0;
}

LockAcquireResult
LockAcquire(const LOCKTAG *locktag, LOCKMODE lockmode, bool sessionLock, bool dontWait)
{
	return LOCKACQUIRE_OK;
}

/* File names are made with these. */
uint64
hex_encode(const char *src, size_t len, char *dst)
{
	for (size_t i = 0; i < 2 * len; i++)
		dst[i] = "0123456789abcdef"[(uint8) src[i / 2] >> (i % 2 == 0 ? 4 : 0) & 0xf];
	return 2 * len;
}

uint64
hex_decode(const char *src, size_t len, char *dst)
{
	for (size_t i = 0; i < len / 2; i++)
		dst[i] = (char) strtol((char[]){src[2 * i], src[2 * i + 1], '\0'}, NULL, 16);
	return len / 2;
}
