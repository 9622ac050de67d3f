package kfd

import (
	"math/bits"
	"strconv"
	"strings"
)

// Code is the driver's number for an exception.
type Code uint32

// Mask returns the set that holds only c.
func (c Code) Mask() Exceptions { return 1 << (c - 1) }

// Exceptions is a set of exceptions. One bit may stand for a thousand waves.
type Exceptions uint64

// The exceptions: first a queue's, then a device's, then the process's. Code n is bit n-1.
const (
	WaveAbort              Exceptions = 1 << 1 >> 1
	WaveTrap               Exceptions = 1 << 2 >> 1
	WaveMathError          Exceptions = 1 << 3 >> 1
	WaveIllegalInstruction Exceptions = 1 << 4 >> 1
	WaveMemoryViolation    Exceptions = 1 << 5 >> 1
	WaveApertureViolation  Exceptions = 1 << 6 >> 1

	PacketBadDimensions    Exceptions = 1 << 16 >> 1
	PacketBadGroupSegment  Exceptions = 1 << 17 >> 1
	PacketBadCode          Exceptions = 1 << 18 >> 1
	PacketReserved         Exceptions = 1 << 19 >> 1
	PacketUnsupported      Exceptions = 1 << 20 >> 1
	PacketBadWorkgroupSize Exceptions = 1 << 21 >> 1
	PacketBadRegisters     Exceptions = 1 << 22 >> 1
	PacketBadVendor        Exceptions = 1 << 23 >> 1

	QueuePreemptionError Exceptions = 1 << 30 >> 1
	QueueNew             Exceptions = 1 << 31 >> 1

	DeviceQueueDeleted    Exceptions = 1 << 32 >> 1
	DeviceMemoryViolation Exceptions = 1 << 33 >> 1
	DeviceRASError        Exceptions = 1 << 34 >> 1
	DeviceFatalHalt       Exceptions = 1 << 35 >> 1
	DeviceNew             Exceptions = 1 << 36 >> 1

	ProcessRuntime       Exceptions = 1 << 48 >> 1
	ProcessDeviceRemoved Exceptions = 1 << 49 >> 1
)

// The exceptions by their source.
const (
	WaveExceptions = WaveAbort | WaveTrap | WaveMathError | WaveIllegalInstruction |
		WaveMemoryViolation | WaveApertureViolation
	PacketExceptions = PacketBadDimensions | PacketBadGroupSegment | PacketBadCode | PacketReserved |
		PacketUnsupported | PacketBadWorkgroupSize | PacketBadRegisters | PacketBadVendor
	QueueExceptions   = WaveExceptions | PacketExceptions | QueuePreemptionError | QueueNew
	DeviceExceptions  = DeviceQueueDeleted | DeviceMemoryViolation | DeviceRASError | DeviceFatalHalt | DeviceNew
	ProcessExceptions = ProcessRuntime | ProcessDeviceRemoved
)

var exceptionNames = map[Exceptions]string{
	WaveAbort:              "abort",
	WaveTrap:               "trap",
	WaveMathError:          "math error",
	WaveIllegalInstruction: "illegal instruction",
	WaveMemoryViolation:    "memory violation",
	WaveApertureViolation:  "aperture violation",
	PacketBadDimensions:    "packet with bad dimensions",
	PacketBadGroupSegment:  "packet with a bad group segment size",
	PacketBadCode:          "packet with a bad code address",
	PacketReserved:         "packet of a reserved type",
	PacketUnsupported:      "unsupported packet",
	PacketBadWorkgroupSize: "packet with a bad workgroup size",
	PacketBadRegisters:     "packet that needs too many registers",
	PacketBadVendor:        "unsupported vendor packet",
	QueuePreemptionError:   "preemption error",
	QueueNew:               "new queue",
	DeviceQueueDeleted:     "queue deleted",
	DeviceMemoryViolation:  "page fault",
	DeviceRASError:         "RAS error",
	DeviceFatalHalt:        "fatal halt",
	DeviceNew:              "new device",
	ProcessRuntime:         "runtime started or stopped",
	ProcessDeviceRemoved:   "device removed",
}

// Has reports whether e holds any of the others.
func (e Exceptions) Has(others Exceptions) bool { return e&others != 0 }

// Code returns the number of the lowest exception in e.
func (e Exceptions) Code() Code { return Code(bits.TrailingZeros64(uint64(e)) + 1) }

func (e Exceptions) String() string {
	var names []string
	for rest := e; rest != 0; rest &= rest - 1 {
		name, ok := exceptionNames[rest.Code().Mask()]
		if !ok {
			name = "exception " + strconv.Itoa(int(rest.Code()))
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}
