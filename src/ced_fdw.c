/*
 * ced_fdw.c
 *		Sets up the modules when the library is loaded.
 */
#include "postgres.h"

#include "fmgr.h"
#include "hooks.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "cloud/evict.h"
#include "collab/pressure.h"
#include "fdw/pipeline.h"
#include "link/health.h"
#include "plan/passes.h"
#include "server/activity.h"
#include "server/background.h"
#include "server/settings.h"
#include "server/trim.h"
#include "store/change_count.h"
#include "store/datadir.h"
#include "store/heat.h"
#include "times/ages.h"
#include "upkeep/sweep.h"
#include "write/writer.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static void
tidy_cluster(void)
{
	ced_sweep_dropped_databases();
	ced_evict_excess();
}

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("ced_fdw must be loaded through shared_preload_libraries"),
			errhint(
				"Add shared_preload_libraries = 'ced_fdw' to postgresql.conf, and restart the server."));

	ced_settings_init();
	ced_background_init(tidy_cluster, ced_evict_urgency);
	ced_activity_init();
	ced_trim_init();
	ced_pressure_init();
	ced_health_init();
	ced_ages_init();
	ced_heat_init();
	ced_evict_init();
	ced_datadir_init();
	ced_change_count_init();
	ced_writer_init();
	RegisterCustomScanMethods(&ced_pipeline_methods);
	ced_passes_init();
	ced_hooks_init();
	ced_symlinks_warn(CED_DIRECTORY);
	MarkGUCPrefixReserved("ced");
}
