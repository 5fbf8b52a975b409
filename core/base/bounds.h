/* The largest inputs that we take, well above real use. docs/formats.md lists them. */
#pragma once

#define MAX_LINE_BYTES (256u << 20) /* after decompression; also one sample's text */
#define MAX_NAME_BYTES (1u << 20)
#define MAX_STACK_DEPTH 1000000u
#define MAX_INLINED_FRAMES 1000u /* at one address */
#define MAX_XML_DEPTH 1000u
/* A format that has to be held in memory whole: JSON, pprof. */
#define MAX_DOCUMENT_BYTES (1u << 30)
