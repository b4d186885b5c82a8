/*
 * note_rest.c
 *		Preloaded into a cluster, shows which processes have gone to sleep for long.
 *
 * While a process waits with a timeout of over ten minutes, the directory $NOTE_REST has an
 * entry with its process id.
 */
#define _GNU_SOURCE

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

int
epoll_wait(int fd, struct epoll_event *events, int maxevents, int timeout)
{
	char path[4096];
	int result;
	int error;

	if (timeout <= 10 * 60 * 1000)
		return epoll_pwait(fd, events, maxevents, timeout, NULL);

	snprintf(path, sizeof(path), "%s/%d", getenv("NOTE_REST"), (int) getpid());
	mkdir(path, 0700);
	result = epoll_pwait(fd, events, maxevents, timeout, NULL);
	error = errno;
	rmdir(path);
	errno = error;
	return result;
}
