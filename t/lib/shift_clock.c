/*
 * shift_clock.c
 *		Preloaded into a cluster, shifts its wall clock and the machine's uptime.
 *
 * The file $SHIFT_CLOCK has both shifts, as 64-bit numbers of seconds.  It is mapped, so a
 * change reaches all processes at once.  Timeouts and the times of files stay true.
 */
#define _GNU_SOURCE

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

typedef struct Shifts
{
	int64_t wall;
	int64_t uptime;
} Shifts;

static const volatile Shifts *shifts;

__attribute__((constructor)) static void
map_shifts(void)
{
	const char *path = getenv("SHIFT_CLOCK");
	int fd = path != NULL ? open(path, O_RDONLY) : -1;

	if (fd < 0 || (shifts = mmap(NULL, sizeof(Shifts), PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
		abort();
	close(fd);
}

int
clock_gettime(clockid_t id, struct timespec *tp)
{
	int result = (int) syscall(SYS_clock_gettime, id, tp);

	if (result == 0 && shifts != NULL && (id == CLOCK_REALTIME || id == CLOCK_BOOTTIME))
		tp->tv_sec += id == CLOCK_REALTIME ? shifts->wall : shifts->uptime;
	return result;
}

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	struct timespec now = {0};

	clock_gettime(CLOCK_REALTIME, &now);
	*tv = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
	return 0;
}

time_t
time(time_t *timer)
{
	struct timespec now = {0};

	clock_gettime(CLOCK_REALTIME, &now);
	if (timer != NULL)
		*timer = now.tv_sec;
	return now.tv_sec;
}
