package checkup

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/watch/doctor"
)

const (
	corePatternFile = "/proc/sys/kernel/core_pattern"
	// anonymousPrivate is the bit of coredump_filter for the memory that holds the saved waves.
	anonymousPrivate = 1
)

// checkCoreLimit checks RLIMIT_CORE, which both ROCr and Linux obey.
func (e exam) checkCoreLimit() {
	fix := "ulimit -c unlimited"
	switch {
	case e.MaxCoreLimit == doctor.Unlimited && e.InSlurm():
		fix += ", in the batch script and before srun --propagate=CORE"
	case e.MaxCoreLimit == doctor.Unlimited:
	case e.InContainer():
		fix = "The hard limit is " + terminal.Size(e.MaxCoreLimit) + ": start the container with --ulimit core=-1."
	default:
		fix = "The hard limit is " + terminal.Size(e.MaxCoreLimit) + ": have it raised in /etc/security/limits.conf, or in the service's LimitCORE."
	}
	switch e.CoreLimit {
	case doctor.Unlimited:
		e.Add("core_limit", doctor.OK, "The core size is unlimited.", "")
	case 0:
		e.Add("core_limit", doctor.Fail, "The core size limit is 0, so the runtime writes no dump.", fix)
	default:
		status := doctor.Warn
		// No host core of a process that has loaded ROCm is as small as this.
		if e.CoreLimit < 16<<20 {
			status = doctor.Fail
		}
		e.Add("core_limit", status, fmt.Sprintf("The core size limit is %s, and each file is cut off there.", terminal.Size(e.CoreLimit)), fix)
	}
}

// checkHostCore checks the kernel's own core dump, which holds the waves.
func (e exam) checkHostCore() {
	fix := "sudo sysctl kernel.core_pattern=core.%h.%p"
	if e.InContainer() {
		fix += " on the host, as containers share that setting"
	}
	switch pattern := e.Read(corePatternFile); {
	case pattern == "" && e.Read("/proc/sys/kernel/core_uses_pid") != "1":
		e.Add("core_pattern", doctor.Fail, "core_pattern is empty or unreadable, so Linux writes no host core. The waves are only there.", fix)
	case strings.HasPrefix(pattern, "|"), strings.HasPrefix(pattern, "@"):
		e.checkHandler(pattern, fix)
	default:
		if e.Read("/proc/sys/kernel/core_uses_pid") == "1" && !strings.Contains(pattern, "%p") {
			pattern += ".%p"
		}
		e.CheckDestination(doctor.Destination{ID: "core_pattern", What: "host core", Pattern: pattern, Fix: fix})
	}
	if filter, err := strconv.ParseUint(e.Read("/proc/self/coredump_filter"), 16, 32); err == nil && filter&anonymousPrivate == 0 {
		e.Add("coredump_filter", doctor.Fail, "coredump_filter leaves anonymous memory, and so the waves, out of the host core.", "echo 0x33 > /proc/self/coredump_filter")
	}
}

func (e exam) checkHandler(pattern, fix string) {
	handler := doctor.HandlerOf(pattern)
	goes := "The host core, which holds the waves, goes to " + handler
	switch name := path.Base(handler); {
	case name == "false" || name == "true":
		e.Add("core_pattern", doctor.Fail, goes+", which throws it away.", fix)
	case e.InContainer():
		e.Add("core_pattern", doctor.Warn, goes+" on the host. It will not appear inside this container.", fix)
	case !e.Exists(handler):
		e.Add("core_pattern", doctor.Fail, goes+", which does not exist.", fix)
	case name == "systemd-coredump":
		e.checkSystemd(goes, fix)
	case name == "apport":
		e.Add("core_pattern", doctor.Warn, goes+", which does not keep every program's. Look in /var/lib/apport/coredump.", fix)
	default:
		e.Add("core_pattern", doctor.Warn, goes+". Whether that keeps it is unknown.", fix)
	}
}

func (e exam) checkSystemd(goes, fix string) {
	settings := map[string]string{}
	files := append([]string{"/etc/systemd/coredump.conf"}, e.Glob("/usr/lib/systemd/coredump.conf.d/*.conf")...)
	for _, file := range append(files, e.Glob("/etc/systemd/coredump.conf.d/*.conf")...) {
		for line := range strings.Lines(e.Read(file)) {
			key, value, _ := strings.Cut(line, "=")
			settings[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	switch {
	case settings["Storage"] == "none" || settings["ProcessSizeMax"] == "0" || settings["ExternalSizeMax"] == "0":
		e.Add("core_pattern", doctor.Fail, goes+", which is set to store none.", "Set Storage=external and the size limits in /etc/systemd/coredump.conf, or: "+fix)
	case settings["ProcessSizeMax"] == "infinity" && settings["ExternalSizeMax"] == "infinity":
		e.Add("core_pattern", doctor.OK, goes+". Fetch it with coredumpctl dump.", "")
	default:
		e.Add("core_pattern", doctor.Warn, goes+", which drops or cuts off cores above its size limits.",
			"Set ProcessSizeMax and ExternalSizeMax to infinity in /etc/systemd/coredump.conf, or: "+fix)
	}
}
