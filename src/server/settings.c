/*
 * settings.c
 *		Defines the configuration parameters.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/mman.h>

#include "miscadmin.h"
#include "utils/guc.h"

#include "format/kernels.h"
#include "server/settings.h"

int ced_placement;
int ced_transmission;
int ced_debug_switch_every;
int ced_vectorize_above_rows;
int ced_cloud_timeout;
int ced_cpu_threshold;
int ced_disk_threshold;
int ced_calm_time;
int ced_cache_size;
int ced_hot_threshold;
int ced_sync_bandwidth;
int ced_maintenance_delay;
int ced_archive_delay;
char *ced_upgrade_from;
volatile CedServerWide *ced_server_wide;

bool ced_enable_limit_pushdown = true;
bool ced_enable_sieve = true;
bool ced_enable_ordered_scan = true;
bool ced_enable_lookup = true;
bool ced_enable_join_pushdown = true;
bool ced_enable_aggregate_pushdown = true;
bool ced_enable_window_pushdown = true;
bool ced_enable_vectorize = true;

static bool enable_simd;

static const struct config_enum_entry placements[] = {{"auto", CED_PLACE_AUTO, false},
													  {"edge", CED_PLACE_EDGE, false},
													  {"cloud", CED_PLACE_CLOUD, false},
													  {NULL, 0, false}};

static const struct config_enum_entry transmissions[] = {{"auto", CED_SEND_AUTO, false},
														 {"pages", CED_SEND_PAGES, false},
														 {"results", CED_SEND_RESULTS, false},
														 {NULL, 0, false}};

static void
assign_simd(bool value, void *extra)
{
	ced_kernels_choose(value);
}

static void
define_integer(const char *name, int *variable, int boot, int min, int max, GucContext context,
			   int flags, const char *description)
{
	DefineCustomIntVariable(name, description, NULL, variable, boot, min, max, context, flags, NULL,
							NULL, NULL);
}

static void
define_scan_settings(void)
{
	DefineCustomEnumVariable("ced.placement", "Chooses the tier on which scans run.", NULL,
							 &ced_placement, CED_PLACE_AUTO, placements, PGC_USERSET, 0, NULL, NULL,
							 NULL);
	DefineCustomEnumVariable(
		"ced.transmission", "Chooses whether the cloud sends stored pages or results.", NULL,
		&ced_transmission, CED_SEND_AUTO, transmissions, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("ced.enable_simd", "Uses AVX2 or NEON instructions if it can.", NULL,
							 &enable_simd, true, PGC_USERSET, 0, NULL, assign_simd, NULL);
	define_integer("ced.vectorize_above_rows", &ced_vectorize_above_rows, 1000, 0, INT_MAX,
				   PGC_USERSET, 0,
				   "Plans that expect fewer rows are left to PostgreSQL's own nodes.");
	define_integer("ced.debug_switch_every", &ced_debug_switch_every, 0, 0, INT_MAX, PGC_USERSET, 0,
				   "Makes scans change tier after this many chunks; 0 turns this off.");
}

/* Only the postmaster is sure to have no value of a session's, a role's or a database's. */
#define DEFINE_PUBLISHER(setting)                                                                  \
	static void publish_##setting(int value, void *extra)                                          \
	{                                                                                              \
		if (!IsUnderPostmaster)                                                                    \
			ced_server_wide->setting = value;                                                      \
	}

DEFINE_PUBLISHER(cloud_timeout)
DEFINE_PUBLISHER(cpu_threshold)
DEFINE_PUBLISHER(disk_threshold)
DEFINE_PUBLISHER(calm_time)

static void
define_published_settings(void)
{
	/* PostgreSQL's shared memory does not exist yet, and is wiped after a crash. */
	ced_server_wide = mmap(NULL, sizeof(CedServerWide), PROT_READ | PROT_WRITE,
						   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (ced_server_wide == MAP_FAILED)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not map shared memory: %m"));

	DefineCustomIntVariable("ced.cloud_timeout", "Sets how long to wait for a silent cloud.", NULL,
							&ced_cloud_timeout, 2000, 1, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL,
							publish_cloud_timeout, NULL);
	DefineCustomIntVariable("ced.cpu_threshold",
							"Sets the percentage of its time that a scan may wait for a processor.",
							NULL, &ced_cpu_threshold, 30, 1, 100, PGC_USERSET, 0, NULL,
							publish_cpu_threshold, NULL);
	DefineCustomIntVariable(
		"ced.disk_threshold", "Sets the percentage of its time that a scan may wait for the disk.",
		NULL, &ced_disk_threshold, 50, 1, 100, PGC_USERSET, 0, NULL, publish_disk_threshold, NULL);
	DefineCustomIntVariable(
		"ced.calm_time", "Sets how long pressure must stay low before a scan returns to the edge.",
		NULL, &ced_calm_time, 300, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, publish_calm_time,
		NULL);
}

static void
define_server_settings(void)
{
	define_integer("ced.cache_size", &ced_cache_size, 10 * 1024 * 1024, 0, INT_MAX, PGC_SIGHUP,
				   GUC_UNIT_KB, "Sets the disk space in which the cloud caches segments.");
	define_integer("ced.hot_threshold", &ced_hot_threshold, 3, 1, INT_MAX, PGC_SIGHUP, 0,
				   "Sets the number of scans after which a segment is worth uploading.");
	define_integer("ced.sync_bandwidth", &ced_sync_bandwidth, 0, 0, INT_MAX, PGC_SIGHUP,
				   GUC_UNIT_KB,
				   "Limits background uploads to this amount a second; 0 sets no limit.");
	define_integer("ced.maintenance_delay", &ced_maintenance_delay, 2000, -1, INT_MAX, PGC_SIGHUP,
				   GUC_UNIT_MS,
				   "Sets the time from a write to background compaction; -1 turns that off.");
	define_integer("ced.archive_delay", &ced_archive_delay, 5000, -1, INT_MAX, PGC_SIGHUP,
				   GUC_UNIT_MS,
				   "Sets the time from a write to archiving it; -1 leaves that to ced.sync().");
	DefineCustomStringVariable(
		"ced.upgrade_from", "Names the old data directory while pg_upgrade runs.", NULL,
		&ced_upgrade_from, "", PGC_POSTMASTER, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
}

void
ced_settings_init(void)
{
	define_scan_settings();
	define_published_settings();
	define_server_settings();
}
