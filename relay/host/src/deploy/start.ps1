# Probes a Windows host, installs the daemon if need be, and runs it. The relay sets $token first.
#
# Written for Windows PowerShell 5.1. Encoded, it must fit cmd.exe's command line, which a test checks.

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'

function Say($text) {
	[Console]::Out.Write("`nPI-ENV:$token $text`n")
	[Console]::Out.Flush()
}

function Receive {
	$line = [Console]::In.ReadLine()
	if (!$line) { throw 'the connection ended' }
	, [Convert]::FromBase64String($line)
}

function IsDaemon($path) {
	try { (Get-FileHash -LiteralPath $path -Algorithm SHA256).Hash -eq $hash } catch { $false }
}

# A 32-bit PowerShell sees the machine's processor only in the first of these.
$arch = $env:PROCESSOR_ARCHITEW6432
if (!$arch) { $arch = $env:PROCESSOR_ARCHITECTURE }
if (!$arch) { $arch = [Runtime.InteropServices.RuntimeInformation]::OSArchitecture }
Say "probe windows $arch"

# Everything arrives as lines of base64: stdin is text here, and Windows' sshd may never signal its end.
$hash, $size, $name, $dir = [Text.Encoding]::UTF8.GetString((Receive)) -split "`n"
$doing = 'write'
try {
	$dir = [IO.Path]::GetFullPath([IO.Path]::Combine($HOME, $dir))
	$file = [IO.Path]::Combine($dir, $name)
	if (!(IsDaemon $file)) {
		[void][IO.Directory]::CreateDirectory($dir)
		$temp = [IO.Path]::Combine($dir, ".pi-env-$token.tmp")
		$out = [IO.File]::Create($temp)
		try {
			Say upload
			while ($out.Position -lt $size) {
				$bytes = Receive
				$out.Write($bytes, 0, $bytes.Length)
				Say "got $($out.Position)"
			}
			$out.Close()
			if (!(IsDaemon $temp)) { $doing = 'verify'; throw }
			# A virus scanner may hold the new file for a while, and another launch may get there first.
			for ($try = 1; !(IsDaemon $file); $try++) {
				if ($try -gt 20) { throw $last }
				try {
					if ($try -gt 1) { [IO.File]::Delete($file) }
					[IO.File]::Move($temp, $file)
				} catch { $last = $_; Start-Sleep -m 250 }
			}
		} finally {
			try { $out.Close() } finally { [IO.File]::Delete($temp) }
		}
	}
	# A daemon's modification time is its last use. One that is running can be neither touched nor deleted.
	$now = Get-Date
	try { [IO.File]::SetLastWriteTime($file, $now) } catch {}
	foreach ($old in ([IO.DirectoryInfo]$dir).GetFiles()) {
		$days = ($now - $old.LastWriteTime).Days
		if ($old.Name -ne $name -and ($old.Name -match '^pi-env-[0-9a-f]{32}\.exe$' -and $days -ge 30 -or
			$old.Name -match '^\.pi-env-[0-9a-f]{32}\.tmp$' -and $days -ge 1)) { try { $old.Delete() } catch {} }
	}
	Say start
	$doing = 'run'
	# The daemon inherits our streams as they are. PowerShell's own pipeline would treat them as text.
	$start = New-Object Diagnostics.ProcessStartInfo $file, "serve --token $token"
	$start.UseShellExecute = $false
	$daemon = [Diagnostics.Process]::Start($start)
	$daemon.WaitForExit()
	exit $daemon.ExitCode
} catch {
	Say "fail $doing $($_.Exception.GetBaseException().Message -replace '\s+', ' ')"
	exit 1
}
