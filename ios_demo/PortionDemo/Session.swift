import CoreML
import Observation
import PortionKit
import SwiftUI

enum Bundled {
    /// Xcode compiles Model/model.mlpackage, and puts it beside the self-test's files.
    static let folder = Bundle.main.bundleURL

    static func estimator(_ units: MLComputeUnits = .all) async throws -> PortionEstimator {
        try await PortionEstimator.load(folder.appendingPathComponent("model.mlmodelc"), computeUnits: units)
    }
}

/// What the first screen shows.
@MainActor @Observable
final class Session {
    enum Stage {
        case welcome, working
        case answered(Answer)
        case failed(String)
    }

    private(set) var stage = Stage.welcome
    private(set) var card: Card?
    private(set) var preview: CGImage?
    var span = ""

    @ObservationIgnored private var file: Data?
    @ObservationIgnored private var work: Task<Void, Never>?
    @ObservationIgnored private var loading: Task<PortionEstimator, Error>?

    func start() async {
        do {
            card = try await estimator().card
        } catch {
            stage = .failed("The model did not load. \(error.localizedDescription)")
        }
    }

    /// `read` gives a photo's file, and runs off the main thread.
    func use(_ read: @escaping @Sendable () async throws -> Data?) {
        file = nil
        preview = nil
        estimate(read)
    }

    func estimateAgain() {
        if let file { estimate { file } }
    }

    private func estimator() async throws -> PortionEstimator {
        let task = loading ?? Task { try await Bundled.estimator() }
        loading = task
        return try await task.value
    }

    /// An answer that a later request has overtaken is dropped.
    private func estimate(_ read: @escaping @Sendable () async throws -> Data?) {
        work?.cancel()
        stage = .working
        let typed = span.trimmingCharacters(in: .whitespaces).replacingOccurrences(of: ",", with: ".")
        let width: Float = typed.isEmpty ? 0 : Float(typed) ?? .nan
        work = Task {
            do {
                let (data, photo) = try await Self.open(read)
                try Task.checkCancellation()
                file = data
                preview = photo.cgImage
                let answer = try await estimator().estimate(data, frameWidthCm: width)
                try Task.checkCancellation()
                stage = .answered(answer)
            } catch {
                if !Task.isCancelled { stage = .failed(error.localizedDescription) }
            }
        }
    }

    private nonisolated static func open(_ read: @Sendable () async throws -> Data?) async throws -> (Data, Photo) {
        guard let data = try await read() else { throw PortionError("The photo could not be opened.") }
        return (data, try Photo(file: data, for: PixelSize(width: 480, height: 480), maxPixels: 4096 * 4096))
    }
}
