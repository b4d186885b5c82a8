/*
 * settings.h
 *		The configuration parameters.  docs/reference.md explains them.
 */
#ifndef CED_SETTINGS_H
#define CED_SETTINGS_H

typedef enum CedPlacement
{
	CED_PLACE_AUTO,
	CED_PLACE_EDGE,
	CED_PLACE_CLOUD
} CedPlacement;

typedef enum CedTransmission
{
	CED_SEND_AUTO,
	CED_SEND_PAGES,
	CED_SEND_RESULTS
} CedTransmission;

extern int ced_placement;
extern int ced_transmission;
extern int ced_debug_switch_every;
extern int ced_vectorize_above_rows;
extern int ced_cloud_timeout;	  /* ms */
extern int ced_cpu_threshold;	  /* percent */
extern int ced_disk_threshold;	  /* percent */
extern int ced_calm_time;		  /* ms */
extern int ced_cache_size;		  /* kB */
extern int ced_hot_threshold;	  /* scans */
extern int ced_sync_bandwidth;	  /* kB a second */
extern int ced_maintenance_delay; /* ms */
extern int ced_archive_delay;	  /* ms */
extern char *ced_upgrade_from;

/* The table in plan/passes.c defines these. */
extern bool ced_enable_limit_pushdown;
extern bool ced_enable_sieve;
extern bool ced_enable_ordered_scan;
extern bool ced_enable_lookup;
extern bool ced_enable_join_pushdown;
extern bool ced_enable_aggregate_pushdown;
extern bool ced_enable_window_pushdown;
extern bool ced_enable_vectorize;

/* The values of the server's configuration.  Only these may decide what all sessions share. */
typedef struct CedServerWide
{
	int cloud_timeout;
	int cpu_threshold;
	int disk_threshold;
	int calm_time;
} CedServerWide;

extern volatile CedServerWide *ced_server_wide;

extern void ced_settings_init(void);

#endif
