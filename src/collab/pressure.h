/*
 * pressure.h
 *		Whether this machine is short of processor time or of disk.
 */
#ifndef CED_PRESSURE_H
#define CED_PRESSURE_H

typedef enum CedResource
{
	CED_CALM,
	CED_CPU,
	CED_DISK
} CedResource;

typedef struct CedPressure
{
	CedResource short_of;
	double cpu;	 /* the share of its runnable time that a scan waited for a processor */
	double disk; /* the share of its busy time that it waited for the disk */
} CedPressure;

extern void ced_pressure_init(void);

/* What all scans have found lately, by the server's settings.  "now" is ced_clock(). */
extern CedPressure ced_pressure_get(double now);

/* For scans, between chunks: adds this process's experience, and goes by the session's settings. */
extern CedPressure ced_pressure_sample(double now);

#endif
