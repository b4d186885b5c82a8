/*
 * serve.h
 *		The cloud's answers to the requests about archives.
 */
#ifndef CED_SERVE_H
#define CED_SERVE_H

extern void ced_archive_serve_init(void);

#endif
